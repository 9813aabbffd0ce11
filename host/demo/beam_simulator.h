/* The demo's beam. All monitor readings are generated in advance, and are appended to a count log as their times
 * arrive. The faults to inject are drawn from the same readings, so their true cross sections are known. The simulator
 * owns its memory, and belongs to the main thread. */
#pragma once

#include "common/base/error.h"
#include "host/beam/curve.h"

/* ChipIR's values: n/cm2 per monitor count at the reference point, and that point's distance from the source. */
constexpr double DEMO_FACILITY_FACTOR = 2.73e5;
constexpr double DEMO_FACILITY_DISTANCE_M = 13.9;

/* Zero-initialize it, call one of the next two functions, and finally beam_simulator_close. */
struct beam_simulator {
    struct readings readings; /* of a cumulative counter; times are relative to the start */
    struct curve curve;
    int64_t replay_start_us; /* for a replayed log, its time that corresponds to the start */

    /* Set by beam_simulator_start_log. */
    char *log_directory;
    int64_t start_utc_us, start_monotonic_ns;
    size_t written_count; /* how many readings are in the log */
};

/* Generates a beam at ChipIR's flux, with random interruptions. */
void beam_simulator_generate(struct beam_simulator *beam, double duration_s, uint64_t seed);
/* Takes the beam from the real count log at `path`, starting at its first minute without an interruption. */
bool beam_simulator_load_log(struct beam_simulator *beam, double duration_s, const char *path, struct error *err);
/* A zero-initialized simulator may be closed. */
void beam_simulator_close(struct beam_simulator *beam);

/* Returns the mean flux while the beam is on, in n/cm2/s at the facility's reference point. */
double beam_simulator_get_flux(const struct beam_simulator *beam);

/* Starts the beam now: creates `directory`, and writes the first readings to a count log in it. */
bool beam_simulator_start_log(struct beam_simulator *beam, const char *directory, struct error *err);
/* Appends the readings whose time has arrived to the count log. */
bool beam_simulator_update_log(struct beam_simulator *beam, struct error *err);
/* Appends those and one more, so that the log covers the present moment. */
bool beam_simulator_finish_log(struct beam_simulator *beam, struct error *err);

struct fault_cross_sections {
    double bit_flip_cm2;
    double due_cm2; /* crashes and hangs */
};

/* Writes one board's faults to `path`, in the format that `beamrig-dut run --strikes` reads. They are a Poisson process
 * in the fluence at the board, which is `attenuation` times that at the reference point. The log must have started. */
bool beam_simulator_write_fault_schedule(const struct beam_simulator *beam, const char *path,
                                         struct fault_cross_sections cross_sections, double attenuation, uint64_t seed,
                                         struct error *err);
