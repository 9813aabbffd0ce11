/* Copies a campaign database while a daemon may be writing it. */
#pragma once

#include "common/base/error.h"

/* Writes a consistent copy to `backup_path`, which appears either complete or not at all. It blocks for as long as the
 * copy takes. It opens its own connection, so it can run on any thread. */
[[nodiscard]] bool backup_copy_database(const char *database_path, const char *backup_path, struct error *err);
