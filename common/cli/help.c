#include "common/cli/help.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void help_print_options(const char *usage, const struct cli_option *options)
{
    printf("Usage: %s %s\n\n", program_invocation_short_name, usage);
    for (; options->name; options++) {
        int width = printf("  --%s %s", options->name, options->value_name ? options->value_name : "");
        printf("%*s%s\n", MAX(26 - width, 1), "", options->help);
    }
}

void help_print_commands(const char *summary, const struct cli_command *commands)
{
    printf("%s: %s.\n\nUsage: %s COMMAND [--help]\n\n", program_invocation_short_name, summary,
           program_invocation_short_name);
    for (; commands->name; commands++)
        printf("  %-10s%s\n", commands->name, commands->summary);
}

/* Prints `text` escaped for roff, between the unescaped markup `before` and `after`. A blank line starts a paragraph.
 * Each line begins with the zero-width \& so that a leading dot is not read as a request. */
static void print_roff(const char *before, const char *text, const char *after)
{
    printf("%s\\&", before);
    for (; *text; text++) {
        if (*text == '\n' && text[1] == '\n') {
            fputs("\n.PP\n\\&", stdout);
            text++;
        } else if (*text == '\n') {
            fputs("\n.br\n\\&", stdout);
            text += strspn(text + 1, " ");
        } else if (*text == '-') {
            fputs("\\-", stdout);
        } else if (*text == '`') {
            fputs("\\(ga", stdout);
        } else if (*text == '\\') {
            fputs("\\e", stdout);
        } else {
            putchar(*text);
        }
    }
    fputs(after, stdout);
}

void help_print_manual_section(const char *usage, const struct cli_option *options)
{
    print_roff(".PP\n\\fB", program_invocation_short_name, "\\fR ");
    print_roff("", usage, "\n");
    for (; options->name; options++) {
        print_roff(".TP\n\\fB\\-\\-", options->name, "\\fR");
        print_roff(" \\fI", options->value_name ? options->value_name : "", "\\fR\n");
        print_roff("", options->help, "\n");
    }
}

/* A command passes its options only to cli_parse, which prints the section and exits, so it runs in a child process. */
static bool print_command_section(const struct cli_command *command, struct error *err)
{
    fflush(stdout);
    int status;
    pid_t child = fork();
    if (child == 0) {
        command->run(2, (char *[]){(char *)command->name, "--manual", nullptr}, err);
        _exit(EXIT_FAILURE);
    }
    return (child > 0 && waitpid(child, &status, 0) == child && status == 0) ||
           fail(err, "cannot generate the man page section of the command '%s'", command->name);
}

bool help_print_manual(const char *summary, const struct cli_command *commands, struct error *err)
{
    const char *program = program_invocation_short_name;
    printf(".TH %s 1 \"\" \"beamrig %s\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n", program, BEAMRIG_VERSION,
           program, summary);
    if (commands->name[0])
        printf(".B %s\n.I COMMAND\n.RI [ ARGUMENT ...]\n.SH COMMANDS\n", program);
    for (; commands->name; commands++) {
        if (commands->name[0]) {
            printf(".SS %s\n", commands->name);
            print_roff("", commands->summary, "\n");
        }
        if (!print_command_section(commands, err))
            return false;
    }
    printf(".SH EXIT STATUS\n0 on success, 1 on a failure, and 2 if the command line is invalid.\n"
           ".SH SEE ALSO\n.BR beamrig (1),\n.BR beamrigd (1),\n.BR beamrig\\-dut (1)\n.PP\n"
           "The manual is installed with the host's programs, and starts at\n.IR share/doc/beamrig/README.md .\n");
    return true;
}

/* Prints `dashes` and `word` as a completion if they start with `prefix`. */
static void print_completion(const char *prefix, const char *dashes, const char *word, const char *help)
{
    char *completion = text_format("%s%s", dashes, word);
    if (strncmp(completion, prefix, strlen(prefix)) == 0)
        printf("%s\t%s\n", completion, help);
    free(completion);
}

void help_complete_command(const char *prefix, const struct cli_command *commands)
{
    for (; commands->name; commands++)
        print_completion(prefix, "", commands->name, commands->summary);
}

static bool is_keyword(const char *word, const char *command)
{
    bool is_lower_case = word[strspn(word, "abcdefghijklmnopqrstuvwxyz-")] == '\0';
    return is_lower_case && word[0] != '-' && !text_equals(word, command) &&
           !text_equals(word, program_invocation_short_name);
}

/* Returns the literal keywords in a usage line, followed by nullptr. With an `option` such as "--device", they are its
 * values, as in "--device cpu|cuda". With nullptr, they are the operands, as in "on|off|cycle". The keywords point into
 * `usage`, which this function splits in place. */
static struct cli_list find_usage_keywords(char *usage, const char *option)
{
    struct cli_list keywords = {};
    char *description = strstr(usage, "\n\n"), *token_state, *alternative_state;
    if (description)
        *description = '\0';
    const char *command = strtok_r(usage, " ", &token_state), *previous_token = "";
    for (char *token; (token = strtok_r(nullptr, " \n[]()", &token_state)); previous_token = token) {
        bool is_relevant = option ? text_equals(previous_token, option) : previous_token[0] != '-';
        if (!is_relevant)
            continue;
        for (char *word = strtok_r(token, "|", &alternative_state); word;
             word = strtok_r(nullptr, "|", &alternative_state))
            if (is_keyword(word, command) && keywords.count + 1 < (int)COUNT_OF(keywords.values))
                keywords.values[keywords.count++] = word;
    }
    return keywords;
}

/* Returns the option that `argument` names if that option takes a value, and nullptr otherwise. */
static const struct cli_option *find_option_with_value(const char *argument, const struct cli_option *options)
{
    for (; options->name; options++)
        if (options->value_name && strncmp(argument, "--", 2) == 0 && text_equals(argument + 2, options->name))
            return options;
    return nullptr;
}

/* Returns whether one of the finished arguments is among `keywords`. */
static bool has_keyword(struct cli_operands arguments, const char *const *keywords)
{
    for (int i = 0; i < arguments.count - 1; i++)
        if (text_find_choice(arguments.values[i], keywords) >= 0)
            return true;
    return false;
}

void help_complete_argument(struct cli_operands arguments, const char *usage, const struct cli_option *options)
{
    const char *prefix = arguments.count ? arguments.values[arguments.count - 1] : "";
    const char *previous = arguments.count > 1 ? arguments.values[arguments.count - 2] : "";
    const struct cli_option *pending_option = find_option_with_value(previous, options);
    if (!pending_option && prefix[0] == '-') {
        for (; options->name; options++)
            print_completion(prefix, "--", options->name, options->help);
        print_completion(prefix, "--", "help", "list the options");
        return;
    }

    char *usage_copy = text_copy(usage);
    struct cli_list keywords = find_usage_keywords(usage_copy, pending_option ? previous : nullptr);
    const char *const *words = pending_option && pending_option->choices ? pending_option->choices : keywords.values;
    /* A command takes at most one keyword as an operand. */
    if (pending_option || !has_keyword(arguments, words))
        for (; *words; words++)
            print_completion(prefix, "", *words, "");
    free(usage_copy);
}
