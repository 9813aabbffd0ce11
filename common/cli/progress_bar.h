/* A progress bar on standard error. It is drawn only if that is a terminal. */
#pragma once

/* Redraws the bar, or erases it once `done` reaches `total`. */
void progress_bar_update(const char *label, double done, double total);
void progress_bar_clear(void);
