#include "common/cli/cli.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/cli/help.h"

#include <assert.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <string.h>

static constexpr int EXIT_USAGE = 2;
static constexpr int MAX_OPTION_COUNT = 40;
/* getopt_long returns this plus an option's index. It is above every character, which a short option returns. */
static constexpr int FIRST_OPTION_CODE = 256;

static void print_error(const struct error *err)
{
    fprintf(stderr, "%s: ", program_invocation_short_name);
    text_write_printable(stderr, err->message);
    fputc('\n', stderr);
}

[[noreturn, gnu::format(printf, 1, 2)]] static void exit_with_usage_error(const char *format, ...)
{
    struct error err;
    va_list args;
    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    print_error(&err);
    exit(EXIT_USAGE);
}

/* `kind` is "command" or "option". `suggestion` may be nullptr. */
[[noreturn]] static void exit_with_unknown_name(const char *kind, const char *name, const char *suggestion)
{
    if (suggestion)
        exit_with_usage_error("unknown %s '%s'; did you mean '%s'?", kind, name, suggestion);
    exit_with_usage_error("unknown %s '%s'; --help lists the %ss", kind, name, kind);
}

/* Returns the value of a numeric option, or exits if it is invalid. `expected` describes the option's type. */
static double parse_numeric_value(const struct cli_option *option, const char *value, const char *expected)
{
    double number;
    bool is_number =
        option->type == CLI_TYPE_SECONDS ? text_parse_duration(value, &number) : text_parse_number(value, &number);
    if (!is_number || number < option->min || number > option->max ||
        (option->type == CLI_TYPE_INTEGER && number != floor(number)))
        exit_with_usage_error("invalid value '%s': --%s takes %s from %.10g to %.10g%s", value, option->name, expected,
                              option->min, option->max, option->type == CLI_TYPE_SECONDS ? " seconds" : "");
    return number;
}

static void store_option_value(const struct cli_option *option, const char *value)
{
    switch (option->type) {
    case CLI_TYPE_FLAG:
        *option->target.flag = true;
        break;
    case CLI_TYPE_TEXT:
        *option->target.text = value;
        break;
    case CLI_TYPE_LIST:
        struct cli_list *list = option->target.list;
        if (list->count == COUNT_OF(list->values))
            exit_with_usage_error("cannot add '%s': --%s may be given at most %d times", value, option->name,
                                  list->count);
        list->values[list->count++] = value;
        break;
    case CLI_TYPE_CHOICE:
        *option->target.choice = text_find_choice(value, option->choices);
        if (*option->target.choice < 0)
            exit_with_usage_error("invalid value '%s': --%s takes %s", value, option->name,
                                  text_join_choices(option->choices).text);
        break;
    case CLI_TYPE_INTEGER:
        *option->target.integer = (int64_t)parse_numeric_value(option, value, "a whole number");
        break;
    case CLI_TYPE_NUMBER:
        *option->target.number = parse_numeric_value(option, value, "a number");
        break;
    case CLI_TYPE_SECONDS:
        *option->target.number = parse_numeric_value(option, value, "a duration, such as 30s or 10m,");
        break;
    }
}

/* Flushes the output, prints the error if the command or the flush failed, and returns the exit status. */
static int finish_command(bool ok, struct error *err)
{
    if (ok && (fflush(stdout) == 0 || fail_errno(err, "cannot write the output")))
        return EXIT_SUCCESS;
    fflush(stdout);
    print_error(err);
    return EXIT_FAILURE;
}

static bool is_first_argument(int argc, char **argv, const char *word)
{
    return argc > 1 && text_equals(argv[1], word);
}

[[noreturn]] static void print_version_and_exit(void)
{
    printf("%s %s\n", program_invocation_short_name, BEAMRIG_VERSION);
    exit(EXIT_SUCCESS);
}

/* Reports the `argument` that getopt_long has just rejected. */
[[noreturn]] static void exit_with_unknown_option(const char *argument, const struct cli_option *options)
{
    bool is_short_option = optopt > 0 && optopt < FIRST_OPTION_CODE;
    if (is_short_option)
        exit_with_usage_error("unknown option '-%c'; see --help, or put -- before an argument that starts with a dash",
                              optopt);
    const char *suggestion = nullptr;
    for (const struct cli_option *option = options; option->name; option++)
        text_update_suggestion(&suggestion, argument + strspn(argument, "-"), option->name);
    exit_with_unknown_name("option", argument, suggestion);
}

void cli_parse(int argc, char **argv, const char *usage, const struct cli_option *options,
               struct cli_operands *operands)
{
    if (is_first_argument(argc, argv, "--manual")) {
        help_print_manual_section(usage, options);
        exit(EXIT_SUCCESS);
    }
    if (is_first_argument(argc, argv, "--complete")) {
        help_complete_argument((struct cli_operands){argv + 2, argc - 2}, usage, options);
        exit(EXIT_SUCCESS);
    }

    /* The two built-in options, the command's options, and a zeroed terminator. */
    struct option long_options[2 + MAX_OPTION_COUNT + 1] = {{"help", no_argument, nullptr, 'h'},
                                                            {"version", no_argument, nullptr, 'V'}};
    for (int i = 0; options[i].name; i++) {
        assert(i < MAX_OPTION_COUNT);
        int has_argument = options[i].value_name ? required_argument : no_argument;
        long_options[2 + i] = (struct option){options[i].name, has_argument, nullptr, FIRST_OPTION_CODE + i};
    }

    for (int code; (code = getopt_long(argc, argv, ":h", long_options, nullptr)) != -1;) {
        if (code >= FIRST_OPTION_CODE) {
            store_option_value(&options[code - FIRST_OPTION_CODE], optarg);
        } else if (code == 'h') {
            help_print_options(usage, options);
            exit(EXIT_SUCCESS);
        } else if (code == 'V') {
            print_version_and_exit();
        } else if (code == ':') {
            exit_with_usage_error("the option '%s' requires a value; see --help", argv[optind - 1]);
        } else {
            exit_with_unknown_option(argv[optind - 1], options);
        }
    }
    if (operands)
        *operands = (struct cli_operands){argv + optind, argc - optind};
    else if (optind < argc)
        exit_with_usage_error("unexpected argument '%s': this command takes only options; see --help", argv[optind]);
}

static int run_command(const struct cli_command *command, int argc, char **argv)
{
    struct error err = {};
    setvbuf(stderr, nullptr, _IOLBF, 0);
    return finish_command(command->run(argc, argv, &err), &err);
}

static int print_manual(const char *summary, const struct cli_command *commands)
{
    struct error err = {};
    return finish_command(help_print_manual(summary, commands, &err), &err);
}

/* Implements --complete. `argv` holds "--complete", the command's name, and the words typed after it. The first two are
 * swapped, so that the command's own cli_parse sees the option. */
static int print_completions(int argc, char **argv, const struct cli_command *commands)
{
    if (argc <= 2)
        help_complete_command(argc == 2 ? argv[1] : "", commands);
    for (; argc > 2 && commands->name; commands++)
        if (text_equals(argv[1], commands->name)) {
            argv[0] = argv[1];
            argv[1] = "--complete";
            return run_command(commands, argc, argv);
        }
    return EXIT_SUCCESS;
}

int cli_run(int argc, char **argv, const char *summary, bool (*run)(int argc, char **argv, struct error *err))
{
    const struct cli_command commands[] = {{"", summary, run}, {}};
    return is_first_argument(argc, argv, "--manual") ? print_manual(summary, commands)
                                                     : run_command(commands, argc, argv);
}

int cli_dispatch(int argc, char **argv, const char *summary, const struct cli_command *commands)
{
    const char *name = argc > 1 ? argv[1] : "help", *suggestion = nullptr;
    if (text_equals(name, "--version"))
        print_version_and_exit();
    if (text_equals(name, "--manual"))
        return print_manual(summary, commands);
    if (text_equals(name, "--complete"))
        return print_completions(argc - 1, argv + 1, commands);
    if (text_equals(name, "help") || text_equals(name, "--help") || text_equals(name, "-h")) {
        help_print_commands(summary, commands);
        return argc > 1 ? EXIT_SUCCESS : EXIT_USAGE;
    }
    for (; commands->name; commands++) {
        if (text_equals(name, commands->name))
            return run_command(commands, argc - 1, argv + 1);
        text_update_suggestion(&suggestion, name, commands->name);
    }
    exit_with_unknown_name("command", name, suggestion);
}
