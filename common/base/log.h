/* The log of the daemon and the agent: timestamped lines on standard error. Thread-safe. */
#pragma once

/* Writes one line. Control characters become spaces, so that logged text cannot forge a second line. */
[[gnu::format(printf, 2, 3)]] void log_line(const char *prefix, const char *format, ...);

#define log_info(...) log_line("", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
