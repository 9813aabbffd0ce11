/* Includes cmocka for the unit tests and the simulations. Include it after the project's headers. */
#pragma once

/* cmocka.h requires these four. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#undef fail /* common/base/error.h and cmocka both define this macro. */
#include <cmocka.h>

/* Defines a test function that does not use cmocka's state. */
#define TEST(name) static void name([[maybe_unused]] void **state)
