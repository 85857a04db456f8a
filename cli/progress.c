#include "progress.h"

#include "system.h"

#include <inttypes.h>
#include <stdio.h>

enum { REFRESH_MS = 200 };

static struct {
    bool is_on;
    uint64_t size;
    uint64_t skipped;
    uint64_t statements;
    int64_t started_ms;
    int64_t due_ms;
    int width; /* of the line that is shown */
} progress;

void progress_start(uint64_t size)
{
    progress.is_on = true;
    progress.size = size;
    progress_skip(0);
}

void progress_skip(uint64_t offset)
{
    if (!progress.is_on)
        return;
    progress.skipped = offset;
    progress.started_ms = system_now_ms();
    progress.due_ms = progress.started_ms + REFRESH_MS;
}

void progress_hide(void)
{
    if (progress.width == 0)
        return;
    fprintf(stderr, "\r%*s\r", progress.width, "");
    fflush(stderr);
    progress.width = 0;
}

static void show(uint64_t offset, double seconds)
{
    const double rate = (double)progress.statements / seconds;

    fflush(stdout);
    progress_hide();
    if (offset <= progress.skipped || offset > progress.size) {
        progress.width = fprintf(stderr, "%.1f MB, %.0f statements/s", (double)offset / 1e6, rate);
    } else {
        const uint64_t left = (uint64_t)(seconds * (double)(progress.size - offset) /
                                         (double)(offset - progress.skipped));
        progress.width = fprintf(
            stderr, "%" PRIu64 "%% of %.1f MB, %.0f statements/s, %" PRIu64 ":%02" PRIu64 " left",
            offset * 100 / progress.size, (double)progress.size / 1e6, rate, left / 60, left % 60);
    }
    fflush(stderr);
}

void progress_note(uint64_t offset, unsigned statements)
{
    if (!progress.is_on)
        return;
    progress.statements += statements;

    const int64_t now = system_now_ms();
    if (now < progress.due_ms)
        return;
    progress.due_ms = now + REFRESH_MS;
    show(offset, (double)(now - progress.started_ms) / 1000);
}
