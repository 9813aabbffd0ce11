/* `beamrig-dut far`: searches for a Forget and Rewire hardening of a ViT, and saves it. */
#include "common/base/clock.h"
#include "dut/commands/commands.h"
#include "dut/commands/option_checks.h"
#include "dut/far/rewiring_search.h"

#include <sys/stat.h>

struct far_options {
    struct evaluator_options evaluator;
    struct rewiring_search_options search;
    const char *output_path, *gradients_path;
    bool as_json;
};

static const char *describe_stop_reason(enum search_stop_reason reason)
{
    switch (reason) {
    case SEARCH_STOP_ACCURACY_BUDGET:
        return "rewiring more weights would exceed the accuracy --budget";
    case SEARCH_STOP_NO_DEAD_INPUTS:
        return "no remaining neuron has enough weights on nearly dead inputs to forget";
    case SEARCH_STOP_NONE:
        break;
    }
    return "the requested --share was reached";
}

static void print_json(const char *path, const struct rewiring *rewiring, double duration_s)
{
    struct stat file_status = {};
    stat(path, &file_status);
    json_auto_t *json = JSON_OBJECT({"seconds", json_real(duration_s)}, {"bytes", json_integer(file_status.st_size)});
    json_object_update(json, rewiring->description);
    json_print(json);
}

static void print_summary(const char *path, const struct rewiring_search *search, double duration_s)
{
    const int held_out_count = search->evaluator->split->held_out_count;
    text_write_printable(stdout, path);
    printf(": rewired %zu weights (%s%% of the selected layers) with %d copies each, in %d rounds and %s s.\n",
           search->step_count, text_format_number(100 * rewiring_search_get_rewired_fraction(search)).text,
           search->rewiring.copy_count, search->accepted_round_count, text_format_number(duration_s).text);
    printf("On %d held-out inputs, %s changed from %.1f%% to %.1f%%.\n", held_out_count,
           evaluator_get_accuracy_name(search->evaluator), 100 * search->plain_accuracy,
           100 * search->rewired_accuracy);

    /* The rule of three: n inputs without an error bound the error rate to 3 / n, at 95% confidence. At most half of
     * the inputs are held out. */
    const double budget = search->options->max_accuracy_loss;
    if (budget > 0 && held_out_count * budget < 3)
        printf("That is too few held-out inputs to confirm a loss of at most %g%%; provide at least %.0f inputs.\n",
               100 * budget, 2 * ceil(3 / budget));
    if (search->stop_reason != SEARCH_STOP_NONE)
        printf("The search stopped early, because %s.\n", describe_stop_reason(search->stop_reason));
}

static bool run_search(struct rewiring_search *search, const struct far_options *options, struct error *err)
{
    if (options->gradients_path && !rewiring_search_save_gradients(search, options->gradients_path, err))
        return false;
    if (!rewiring_search_run(search, err))
        return false;
    if (search->step_count == 0 && options->search.rewired_fraction > 0)
        return fail(err,
                    "no weight could be rewired, because %s; try other --layers, fewer --copies or a larger --budget",
                    describe_stop_reason(search->stop_reason));
    return rewiring_search_save_result(search, options->output_path, err);
}

static struct far_options parse_options(int argc, char **argv)
{
    struct far_options options = {
        .evaluator = {EVALUATOR_DEFAULTS, .sample_count = 128},
        .search = {.rewired_fraction = 0.005,
                   .dead_fraction = 0.25,
                   .max_accuracy_loss = 0.02,
                   .copy_count = 3,
                   .round_count = 5},
    };
    struct rewiring_search_options *search = &options.search;
    int metric = SENSITIVITY_GRADIENT;
    const struct cli_option cli_options[] = {
        EVALUATOR_CLI_OPTIONS(options.evaluator),
        CLI_TEXT("output", "FILE", &options.output_path,
                 "file to write the rewiring and the weight ranking to (required)"),
        CLI_TEXT("layers", "LIST", &search->layer_patterns,
                 "comma-separated linear layers to rewire, such as mlp,head or blocks.11 (default: all)"),
        CLI_NUMBER("share", &search->rewired_fraction, 0, 0.5,
                   "fraction of the selected layers' weights to rewire; 0 only ranks the weights (default 0.005)"),
        CLI_INTEGER("copies", &search->copy_count, 2, OP_MAX_COPIES,
                    "number of copies of each rewired weight, including the original (default 3)"),
        CLI_NUMBER("dead", &search->dead_fraction, 0.001, 1,
                   "fraction of a layer's inputs, smallest first, whose weights may be forgotten (default 0.25)"),
        CLI_CHOICE("rank", &metric, sensitivity_metric_names,
                   "sensitivity metric: gradient (default, as in the paper), or effect (gradient times weight)"),
        CLI_NUMBER("budget", &search->max_accuracy_loss, 0, 1, "maximum accuracy loss, as a fraction (default 0.02)"),
        CLI_INTEGER("rounds", &search->round_count, 1, 10000,
                    "number of search rounds; each recomputes the gradients (default 5)"),
        CLI_TEXT("gradients", "FILE", &options.gradients_path,
                 "safetensors file to write the unhardened model's gradients to"),
        CLI_JSON(&options.as_json),
        {},
    };
    cli_parse(argc, argv, "far --model M (IMAGE_DIR | --input X.safetensors) --output FILE", cli_options,
              &options.evaluator.job.inputs.images);
    search->metric = metric;
    return options;
}

bool command_far(int argc, char **argv, struct error *err)
{
    const struct far_options options = parse_options(argc, argv);
    if (!options.output_path)
        return fail(err, "missing --output FILE: specify where to write the rewiring");

    const int64_t start_ns = clock_get_monotonic_ns();
    struct evaluator evaluator = {};
    struct rewiring_search search = {};
    const bool ok = option_check_output_path(options.output_path, err) &&
                    evaluator_open_plain(&evaluator, &options.evaluator, err) &&
                    rewiring_search_open(&search, &evaluator, &options.search, err) &&
                    run_search(&search, &options, err);
    const double duration_s = (double)(clock_get_monotonic_ns() - start_ns) / SECOND_NS;
    if (ok && options.as_json)
        print_json(options.output_path, &search.rewiring, duration_s);
    else if (ok)
        print_summary(options.output_path, &search, duration_s);
    rewiring_search_close(&search);
    evaluator_close(&evaluator);
    return ok;
}
