/* Error reporting. A function that can fail takes a `struct error *err` as its last parameter, and returns false,
 * nullptr or -1 after filling it. Callers add context while the error propagates, and the top level prints it once.
 * The CUDA plugin includes this header, so it must also be valid C++20. */
#pragma once

struct error {
    char message[1024];   /* one sentence for the user */
    char device_name[64]; /* the name of the accelerator's error code; empty for any other failure */
    int device_code;      /* the numeric value of that code */
};

/* Replaces the message, and clears `device_name`. */
[[gnu::format(printf, 2, 3)]] void error_set(struct error *err, const char *format, ...);
/* Like error_set, and appends ": " and the description of errno. */
[[gnu::format(printf, 2, 3)]] void error_set_errno(struct error *err, const char *format, ...);
/* Prefixes the existing message with the formatted text and ": ". */
[[gnu::format(printf, 2, 3)]] void error_add_context(struct error *err, const char *format, ...);

/* These call the three functions above and evaluate to false, as in `return fail(err, ...)`. They are macros so that
 * the compiler and the static analyzer see the value. */
#define fail(...) (error_set(__VA_ARGS__), error_return_false())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), error_return_false())
#define fail_with_context(...) (error_add_context(__VA_ARGS__), error_return_false())

/* A literal false would cause an unused-value warning where the result of those macros is ignored. */
static inline bool error_return_false(void)
{
    return false;
}
