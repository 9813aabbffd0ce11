/* The types with which a program describes its commands and options. cli.h parses a command line with them, and help.h
 * prints them. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

enum cli_type : uint8_t {
    CLI_TYPE_FLAG,
    CLI_TYPE_TEXT,
    CLI_TYPE_LIST,
    CLI_TYPE_CHOICE,
    CLI_TYPE_INTEGER,
    CLI_TYPE_NUMBER,
    CLI_TYPE_SECONDS
};

/* The values of an option that may be repeated. */
struct cli_list {
    const char *values[64];
    int count;
};

struct cli_option {
    const char *name;       /* without the leading dashes */
    const char *value_name; /* the placeholder in the help; nullptr for a flag */
    enum cli_type type;
    union {
        bool *flag;
        const char **text;
        struct cli_list *list;
        int *choice;
        int64_t *integer;
        double *number;
    } target; /* receives the value, and is left unchanged if the option is absent */
    const char *help;
    double min, max;            /* the accepted range of a number, inclusive */
    const char *const *choices; /* ends with nullptr; the target receives the index */
};

// clang-format off
#define CLI_FLAG(name, target, help) {name, nullptr, CLI_TYPE_FLAG, {.flag = (target)}, help, 0, 0, nullptr}
#define CLI_TEXT(name, value, target, help) {name, value, CLI_TYPE_TEXT, {.text = (target)}, help, 0, 0, nullptr}
#define CLI_LIST(name, value, target, help) {name, value, CLI_TYPE_LIST, {.list = (target)}, help, 0, 0, nullptr}
#define CLI_CHOICE(name, target, choices, help) {name, "WORD", CLI_TYPE_CHOICE, {.choice = (target)}, help, 0, 0, choices}
#define CLI_INTEGER(name, target, min, max, help) {name, "N", CLI_TYPE_INTEGER, {.integer = (target)}, help, min, max, nullptr}
#define CLI_NUMBER(name, target, min, max, help) {name, "X", CLI_TYPE_NUMBER, {.number = (target)}, help, min, max, nullptr}
#define CLI_SECONDS(name, target, min, max, help) {name, "TIME", CLI_TYPE_SECONDS, {.number = (target)}, help, min, max, nullptr}
#define CLI_JSON(target) CLI_FLAG("json", target, "print JSON")
// clang-format on

/* The arguments that are not options. */
struct cli_operands {
    char **values;
    int count;
};

struct cli_command {
    const char *name, *summary;
    bool (*run)(int argc, char **argv, struct error *err);
};
