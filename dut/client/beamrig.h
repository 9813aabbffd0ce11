/* libbeamrig reports a benchmark's iterations and errors to beamrig. Under an agent no call blocks, and a report
 * survives a crash of the benchmark as soon as its call has returned. Without an agent, reports are printed on standard
 * output.
 *
 * Use the library from one thread, and in one process, at a time. Any text may be NULL, and is truncated to 2,000
 * bytes. This header is valid C11 and C++11. */
#ifndef BEAMRIG_H
#define BEAMRIG_H

#include <stddef.h>

#define BEAMRIG_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* One run of a benchmark. */
struct beamrig;

/* Whether a silent data corruption (SDC) changes the result that matters, such as the predicted class. */
enum beamrig_severity {
    BEAMRIG_UNJUDGED, /* Not classified. A workload whose SDCs all have this severity has no critical SDC rate. */
    BEAMRIG_TOLERABLE,
    BEAMRIG_CRITICAL
};

/* Starts a run. `setup` is key=value words, such as "model=resnet50 batch=4"; runs whose setups differ are never
 * pooled. Returns NULL only if memory is exhausted. The other functions accept NULL, and then fail or do nothing. */
BEAMRIG_API struct beamrig *beamrig_open(const char *setup);
/* Reports a normal end, and frees `rig`. A later crash is not counted as a detected unrecoverable error (DUE). */
BEAMRIG_API void beamrig_close(struct beamrig *rig);

/* Call these around the work whose output is checked: the SDC count is divided by the fluence between them. */
BEAMRIG_API void beamrig_begin_iteration(struct beamrig *rig);
BEAMRIG_API void beamrig_end_iteration(struct beamrig *rig);
/* Reports progress within a long iteration, so that a hang is detected sooner. A DUE records the last `operation`. */
BEAMRIG_API void beamrig_step(struct beamrig *rig, const char *operation);

/* The functions below return 0 on success. They return -1 only if the agent has 256 MiB of reports still to read, or if
 * memory is exhausted; the loss is then recorded in the journal. */

/* Reports a wrong output of the current iteration, or of the last one if none is in progress. `wrong_values` is 0 if
 * the number is unknown. The first 8 MiB of `payload` are stored. */
BEAMRIG_API int beamrig_sdc(struct beamrig *rig, enum beamrig_severity severity, size_t wrong_values,
                            const char *details, const void *payload, size_t payload_size);
/* Reports a device failure, which is a DUE. The program should then exit; the agent kills it after one second. */
BEAMRIG_API int beamrig_fatal(struct beamrig *rig, const char *message);
/* Adds `text` to the campaign's journal. */
BEAMRIG_API int beamrig_note(struct beamrig *rig, const char *text);

#ifdef __cplusplus
}
#endif

#endif
