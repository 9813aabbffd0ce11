#include "host/analysis/dispersion.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/accounting/event_tags.h"
#include "host/statistics/binomial.h"
#include "host/statistics/poisson.h"
#include "host/store/event_tags.h"

/* The probability that a check reports any warning for valid data. Each check divides it by its number of tests (the
 * Bonferroni correction), so that it does not grow with the number of series. */
static constexpr double FALSE_ALARM_PROBABILITY = 0.003;
/* The flux within a burst window can exceed the mean flux of its slice by about this factor. */
static constexpr double BURST_FLUX_MARGIN = 1.25;
/* Devices of one type differ slightly, so only a larger rate ratio than this indicates a wrong factor. */
static constexpr double MAX_BOARD_RATE_RATIO = 1.25;
static constexpr size_t MAX_BIN_COUNT = 10;
/* The chi-square approximation needs about this many expected events in each bin. */
static constexpr size_t MIN_EVENTS_PER_BIN = 10;
static constexpr double MIN_EVENTS_TO_COMPARE_BOARDS = 10;

/* The events of one class and their fluence, in n/cm2, over a time span. */
struct sample {
    double event_count, fluence;
    struct time_span span; /* Zero while the sample is empty. */
};

static struct sample get_slice_sample(const struct time_slice *slice, enum event_class event_class)
{
    return (struct sample){
        .event_count = (double)time_slice_count_events(slice, event_class),
        .fluence = exposure_get_window(&slice->exposure, event_class)->fluence,
        .span = {slice->start_us, slice->start_us + SLICE_US},
    };
}

static bool is_empty_sample(const struct sample *sample)
{
    return sample->span.to_us == 0;
}

/* Adds `later` to `sum`, and extends the span of `sum` to the end of `later`. */
static void extend_sample(struct sample *sum, struct sample later)
{
    if (is_empty_sample(sum))
        sum->span.from_us = later.span.from_us;
    sum->span.to_us = later.span.to_us;
    sum->event_count += later.event_count;
    sum->fluence += later.fluence;
}

static struct sample get_series_sample(const struct series *series, enum event_class event_class)
{
    struct sample total = {};
    for (size_t i = 0; i < series->slice_count; i++)
        extend_sample(&total, get_slice_sample(&series->slices[i], event_class));
    return total;
}

/* Returns the number of events that are expected in `fluence` at the mean rate of `total`. */
static double compute_expected_count(struct sample total, double fluence)
{
    return total.event_count * fluence / total.fluence;
}

/* Divides the slices of the series into consecutive bins of about equal fluence, and returns the number of bins. */
static size_t divide_into_bins(const struct series *series, enum event_class event_class, struct sample total,
                               struct sample bins[static MAX_BIN_COUNT])
{
    if (total.event_count < 2 * (double)MIN_EVENTS_PER_BIN || total.fluence <= 0)
        return 0;
    size_t target_count = MIN((size_t)total.event_count / MIN_EVENTS_PER_BIN, MAX_BIN_COUNT);
    /* A bin ends at a slice boundary and so overshoots its threshold, which is lowered to compensate. */
    double min_bin_fluence = 0.9 * total.fluence / (double)target_count;
    size_t bin_count = 0;
    struct sample current = {};
    for (size_t i = 0; i < series->slice_count; i++) {
        extend_sample(&current, get_slice_sample(&series->slices[i], event_class));
        if (current.fluence >= min_bin_fluence && bin_count < target_count) {
            bins[bin_count++] = current;
            current = (struct sample){};
        }
    }
    if (bin_count > 0 && !is_empty_sample(&current))
        extend_sample(&bins[bin_count - 1], current);
    return bin_count;
}

/* Returns the Poisson deviance of one bin. Pearson's chi-square term would overstate rare high counts. */
static double compute_deviance(double observed_count, double expected_count)
{
    double log_term = observed_count > 0 ? observed_count * log(observed_count / expected_count) : 0;
    return 2 * (log_term - (observed_count - expected_count));
}

/* A likelihood-ratio test (G-test) of a constant cross section. Under that hypothesis, the sum of the deviances of the
 * bins approximately follows a chi-square distribution with one degree of freedom fewer than there are bins. */
static void test_constant_rate(struct audit_check *check, const struct series *series, enum event_class event_class)
{
    struct sample total = get_series_sample(series, event_class), bins[MAX_BIN_COUNT];
    size_t bin_count = divide_into_bins(series, event_class, total, bins);
    if (bin_count < 2)
        return;
    check->is_tested = true;

    double total_deviance = 0, max_deviance = 0;
    struct sample worst_bin = {};
    for (size_t i = 0; i < bin_count; i++) {
        double deviance = compute_deviance(bins[i].event_count, compute_expected_count(total, bins[i].fluence));
        total_deviance += deviance;
        if (deviance > max_deviance) {
            max_deviance = deviance;
            worst_bin = bins[i];
        }
    }
    double p_value = poisson_compute_chi_square_tail(total_deviance, bin_count - 1);
    double test_count = 2 * (double)check->dataset->selected_count; /* SDCs and DUEs of each series. */
    if (p_value < FALSE_ALARM_PROBABILITY / test_count)
        audit_check_add_warning(check, series,
                                "the %s rate is not constant over fluence (p = %.1e), so its confidence interval is "
                                "too narrow. From %s to %s there were %.0f events, where the mean rate predicts %.1f.",
                                event_class == EVENT_CLASS_DUE ? "DUE" : "SDC", p_value,
                                clock_format_utc(worst_bin.span.from_us).text,
                                clock_format_utc(worst_bin.span.to_us).text, worst_bin.event_count,
                                compute_expected_count(total, worst_bin.fluence));
}

void dispersion_check_steadiness(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->selected_count; i++) {
        test_constant_rate(check, check->dataset->selected[i], EVENT_CLASS_SDC);
        test_constant_rate(check, check->dataset->selected[i], EVENT_CLASS_DUE);
    }
}

/* A time span that may contain more events than chance explains. */
struct cluster {
    enum event_class event_class;
    struct sample sample;
    double expected_count;
    double probability; /* An upper bound on the probability of such a cluster anywhere in the series. */
};

/* The search for the least probable cluster of one series. */
struct burst_search {
    struct sample all_sdcs;
    struct cluster least_probable;
};

/* Keeps `candidate` if it is the least probable cluster so far. `trial_count` is the number of spans in which such a
 * cluster could have occurred. `implied_count` of its events are implied by the choice of its span, and so are ignored.
 */
static void consider_cluster(struct burst_search *search, struct cluster candidate, double trial_count,
                             int64_t implied_count)
{
    double event_count = candidate.sample.event_count, expected_count = candidate.expected_count;
    /* The tail probability is expensive, and is never significant within three standard deviations of the mean. */
    if (event_count < MIN_BURST_EVENT_COUNT || event_count < expected_count + 3 * sqrt(expected_count))
        return;
    candidate.probability =
        trial_count * poisson_compute_upper_tail((int64_t)event_count - implied_count, expected_count);
    if (candidate.probability < search->least_probable.probability)
        search->least_probable = candidate;
}

/* Considers each time slice of the series as a cluster. `total` is the sample of the whole series for that class. */
static void consider_slices(struct burst_search *search, const struct series *series, enum event_class event_class,
                            struct sample total)
{
    if (total.fluence <= 0)
        return;
    for (size_t i = 0; i < series->slice_count; i++) {
        struct cluster candidate = {event_class, .sample = get_slice_sample(&series->slices[i], event_class)};
        candidate.expected_count = compute_expected_count(total, candidate.sample.fluence);
        consider_cluster(search, candidate, (double)series->slice_count, 0);
    }
}

static struct burst_search search_slices(const struct series *series)
{
    struct burst_search search = {
        .all_sdcs = get_series_sample(series, EVENT_CLASS_SDC),
        .least_probable = {.probability = 1},
    };
    consider_slices(&search, series, EVENT_CLASS_DUE, get_series_sample(series, EVENT_CLASS_DUE));
    consider_slices(&search, series, EVENT_CLASS_SDC, search.all_sdcs);
    return search;
}

struct campaign_burst_search {
    const struct aggregates *aggregates;
    struct burst_search *searches; /* One for each series of `aggregates`. */
};

/* Considers the densest window of SDCs that was stored for one run and slice. */
static void consider_stored_burst(void *context, const struct sdc_burst *burst)
{
    const struct campaign_burst_search *campaign = context;
    const struct series *series = aggregates_find_run_series(campaign->aggregates, burst->run_id);
    if (!series || !series->is_selected)
        return;
    const struct time_slice *slice = series_find_slice(series, burst->slice_us);
    if (!slice || slice->exposure.sdc.beam_on_s <= 0)
        return;

    struct burst_search *search = &campaign->searches[series - campaign->aggregates->series];
    double max_flux = BURST_FLUX_MARGIN * slice->exposure.sdc.fluence / slice->exposure.sdc.beam_on_s;
    double window_fluence = max_flux * (BURST_WINDOW_US / 1e6);
    /* The span is widened to whole seconds, because it is shown to the user as the span to exclude. */
    struct time_span span = {burst->first_us / SECOND_US * SECOND_US, (burst->last_us / SECOND_US + 1) * SECOND_US};
    struct cluster candidate = {
        .event_class = EVENT_CLASS_SDC,
        .sample = {(double)burst->event_count, window_fluence, span},
        .expected_count = compute_expected_count(search->all_sdcs, window_fluence),
    };
    /* Any SDC could have been the first of such a window, so each is one trial, and the first SDC is implied. */
    consider_cluster(search, candidate, search->all_sdcs.event_count, 1);
}

static void report_burst(struct audit_check *check, const struct dataset_campaign *campaign,
                         const struct series *series, const struct cluster *burst)
{
    struct time_span span = burst->sample.span;
    audit_check_add_warning(check, series,
                            "%.0f %s occurred within %.0f s from %s, where the mean rate predicts %.2g. They may have "
                            "a common cause; exclude them only if you can confirm it.",
                            burst->sample.event_count, burst->event_class == EVENT_CLASS_DUE ? "DUEs" : "SDCs",
                            (double)(span.to_us - span.from_us) / 1e6, clock_format_utc(span.from_us).text,
                            burst->expected_count);
    char *quoted_board_name = text_quote_for_shell(series->board_name);
    audit_check_suggest_command(check, campaign, "exclude --dut %s --from %s --to %s --reason burst", quoted_board_name,
                                clock_format_utc(span.from_us).text, clock_format_utc(span.to_us).text);
    free(quoted_board_name);
}

static void check_campaign_bursts(struct audit_check *check, const struct dataset_campaign *campaign)
{
    const struct aggregates *aggregates = &campaign->aggregates;
    struct burst_search *searches = memory_allocate_zeroed(aggregates->series_count, sizeof *searches);
    for (size_t i = 0; i < aggregates->series_count; i++)
        if (aggregates->series[i].is_selected)
            searches[i] = search_slices(&aggregates->series[i]);

    /* The stored bursts count SDCs of every magnitude, so they cannot be compared with a rate that has a tolerance. */
    struct aggregation_options options = check->dataset->query.aggregation;
    if (isnan(options.tolerance))
        event_tags_scan_bursts(campaign->db, options.span, consider_stored_burst,
                               &(struct campaign_burst_search){aggregates, searches});

    /* Each series is tested three times: DUEs by slice, SDCs by slice, and SDCs by window. */
    double test_count = 3 * (double)check->dataset->selected_count;
    for (size_t i = 0; i < aggregates->series_count; i++) {
        if (!aggregates->series[i].is_selected)
            continue;
        check->is_tested |= searches[i].all_sdcs.event_count >= MIN_BURST_EVENT_COUNT;
        if (searches[i].least_probable.probability < FALSE_ALARM_PROBABILITY / test_count)
            report_burst(check, campaign, &aggregates->series[i], &searches[i].least_probable);
    }
    free(searches);
}

void dispersion_check_bursts(struct audit_check *check)
{
    for (size_t i = 0; i < check->dataset->campaign_count; i++)
        check_campaign_bursts(check, &check->dataset->campaigns[i]);
}

/* Compares the SDCs of `series` (`own`) with the sum over the other series that have its workload and setup (`others`).
 * Warns if the whole confidence interval of their rate ratio lies beyond a factor of MAX_BOARD_RATE_RATIO. */
static void compare_with_other_boards(struct audit_check *check, const struct series *series, struct sample own,
                                      struct sample others)
{
    if (own.fluence <= 0 || others.fluence <= 0 || own.event_count + others.event_count < MIN_EVENTS_TO_COMPARE_BOARDS)
        return;
    check->is_tested = true;
    const int64_t event_counts[2] = {(int64_t)own.event_count, (int64_t)others.event_count};
    const double fluences[2] = {own.fluence, others.fluence};
    double confidence = 1 - FALSE_ALARM_PROBABILITY / (double)check->dataset->selected_count;
    struct rate_ratio ratio = binomial_compare_rates(event_counts, fluences, confidence);
    if (ratio.limits.low > MAX_BOARD_RATE_RATIO || ratio.limits.high < 1 / MAX_BOARD_RATE_RATIO)
        audit_check_add_warning(check, series,
                                "the SDC rate is %.2g times that of the other boards with the same setup. Check the "
                                "positions and factors of these boards before pooling them.",
                                ratio.ratio);
}

void dispersion_check_board_agreement(struct audit_check *check)
{
    const struct dataset *dataset = check->dataset;
    size_t configuration_count = 0;
    for (size_t i = 0; i < dataset->selected_count; i++)
        configuration_count = MAX(configuration_count, dataset->selected[i]->configuration_index + 1);

    struct sample *totals = memory_allocate_zeroed(configuration_count, sizeof *totals);
    for (size_t i = 0; i < dataset->selected_count; i++) {
        const struct series *series = dataset->selected[i];
        extend_sample(&totals[series->configuration_index], get_series_sample(series, EVENT_CLASS_SDC));
    }
    for (size_t i = 0; i < dataset->selected_count; i++) {
        const struct series *series = dataset->selected[i];
        struct sample own = get_series_sample(series, EVENT_CLASS_SDC), total = totals[series->configuration_index];
        struct sample others = {.event_count = total.event_count - own.event_count,
                                .fluence = total.fluence - own.fluence};
        compare_with_other_boards(check, series, own, others);
    }
    free(totals);
}
