#include "daemon/boards/remote_shell.h"

#include "common/base/memory.h"
#include "common/base/string_view.h"
#include "common/base/text.h"

#include <string.h>

/* The script has a quote between the two parts of the marker. A shell that echoes its input thus does not print the
 * marker before it has run the script. */
#define MARKER_PREFIX "beamrig-"
#define MARKER_SUFFIX "answers"

/* The caller frees the script. */
static char *format_script(const char *const *commands, size_t command_count)
{
    char *script = nullptr;
    size_t script_size;
    FILE *stream = open_memstream(&script, &script_size);
    if (!stream)
        abort();
    /* A workload must outlive a broken connection. */
    fputs("trap '' HUP PIPE; ", stream);
    for (size_t i = 0; i < command_count; i++) {
        /* The command is passed in the environment. As an argument, `pkill -f a; pkill -f b` would match its own shell,
         * and kill it halfway. Standard output is discarded, since forwarding it would only load the board. */
        char *quoted = text_quote_for_shell(commands[i]);
        fprintf(stream, "BEAMRIG_COMMAND=%s sh -c 'eval \"$BEAMRIG_COMMAND\"' </dev/null >/dev/null; ", quoted);
        free(quoted);
    }
    fputs("echo " MARKER_PREFIX "'" MARKER_SUFFIX "' $? \"$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)\"; "
          "exit 0\n",
          stream);
    fclose(stream);
    return script;
}

void remote_shell_run_commands(struct subprocess **slot, uv_loop_t *loop, const struct agentless_settings *settings,
                               const char *const *commands, size_t command_count, subprocess_callback *on_done,
                               void *owner)
{
    const char *const argv[] = {
        "/bin/sh", "-c", "cd -- \"$1\" && eval \"$2\"", "sh", settings->working_directory, settings->shell_command,
        nullptr,
    };
    char *script = format_script(commands, command_count);
    subprocess_start(slot, loop, argv, script, on_done, owner);
    free(script);
}

struct shell_result remote_shell_parse_output(const char *output)
{
    static const char marker[] = MARKER_PREFIX MARKER_SUFFIX " ";
    const char *marker_start = strstr(output, marker);
    struct shell_result result = {.is_complete = marker_start != nullptr};

    size_t text_size = marker_start ? (size_t)(marker_start - output) : strlen(output);
    struct string_view text = string_view_trim((struct string_view){output, text_size});
    size_t kept_size = MIN(text.size, sizeof result.output - 1);
    text = string_view_drop_prefix(text, text.size - kept_size);
    snprintf(result.output, sizeof result.output, "%.*s", (int)text.size, text.data);
    if (!marker_start)
        return result;

    /* The marker is followed by the exit status and the boot id. */
    const char *fields_start = marker_start + strlen(marker);
    struct string_view fields = {fields_start, strcspn(fields_start, "\n")};
    result.exit_status = (int)(string_view_consume_integer(&fields) & 0xff);
    struct string_view boot_id = string_view_consume_word(&fields);
    snprintf(result.boot_id, sizeof result.boot_id, "%.*s", (int)boot_id.size, boot_id.data);
    return result;
}
