/* `beamrig init`: creates a campaign file from the template, and a key. It never overwrites either. */
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/protocol/cipher.h"
#include "host/commands/commands.h"
#include "host/config/config.h"

#include <stdlib.h>

static void print_next_steps(const char *config_path, const char *key_path)
{
    printf("Wrote %s and its key. Next steps:\n"
           "  1. Edit the file: set the boards, their workloads and the beam.\n"
           "  2. Copy %s to each board, and create a bundle there:\n"
           "       beamrig-dut golden --model google/vit-base-patch16-224 --device cuda --output vit-b.bundle IMAGES\n"
           "  3. On each board, start the agent:\n"
           "       beamrig-dut agent --host THIS_HOST --name board-a\n"
           "  4. On this host, in the directory of the file, run `beamrig check` and then `beamrigd`.\n",
           config_path, key_path);
}

bool command_init(int argc, char **argv, struct error *err)
{
    struct cli_operands operands;
    cli_parse(argc, argv, "init [DIR]", (const struct cli_option[]){{}}, &operands);
    if (operands.count > 1)
        return fail(err, "expected at most one directory, but got %d arguments", operands.count);

    const char *directory = operands.count > 0 && operands.values[0][0] ? operands.values[0] : ".";
    char *config_path = text_format("%s/campaign.yaml", directory);
    char *key_path = text_format("%s/campaign.key", directory);
    bool ok = path_create_directories(directory, err) && file_create(config_path, 0666, config_template, err) &&
              (path_exists(key_path) || cipher_create_key_file(key_path, err));
    if (ok)
        print_next_steps(config_path, key_path);
    free(key_path);
    free(config_path);
    return ok;
}
