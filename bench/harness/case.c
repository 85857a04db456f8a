#include "case.h"

#include "db.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *selection = "*";
static const char *current_case;
static int cases_run, cases_failed;

void case_select(const char *pattern)
{
    selection = pattern;
}

void case_run(const char *name, void (*measure)(const workload *work), const workload *work)
{
    if (fnmatch(selection, name, 0) != 0)
        return;
    cases_run++;
    current_case = name;
    const pid_t child = fork();
    if (child == 0) {
        measure(work);
        exit(EXIT_SUCCESS);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
        printf("%s\tthe whole case\t-\t%s\tfailed\twait status %d\n", name, NO_TARGET, status);
        fflush(stdout);
        cases_failed++;
    }
}

int case_status(void)
{
    if (cases_run == 0)
        fail("no case matches \"%s\"", selection);
    return cases_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

void report_samples(const char *measure, const char *unit, const char *target,
                    const double *samples, int count, const char *detail)
{
    printf("%s\t%s\t%s\t%s\t", current_case, measure, unit, target);
    for (int i = 0; i < count; i++)
        printf("%s%.5g", i ? " " : "", samples[i]);
    printf("\t%s\n", detail);
}

void report_value(const char *measure, const char *unit, const char *target, double value,
                  const char *detail)
{
    report_samples(measure, unit, target, &value, 1, detail);
}

void report_skip(const char *measure, const char *target, const char *reason)
{
    printf("%s\t%s\t-\t%s\tskipped\t%s\n", current_case, measure, target, reason);
}

static int by_value(const void *left, const void *right)
{
    const double a = *(const double *)left;
    const double b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median_microseconds(const timing *times, int rounds)
{
    double sorted[MAX_ROUNDS];
    memcpy(sorted, times->seconds, sizeof sorted);
    qsort(sorted, (size_t)rounds, sizeof *sorted, by_value);
    return (sorted[(rounds - 1) / 2] + sorted[rounds / 2]) / 2 * 1e6;
}

static void report_pairs(const char *measure, const timing *subject, const timing *baseline,
                         const char *target, bool as_cost)
{
    const int rounds = subject->rounds < baseline->rounds ? subject->rounds : baseline->rounds;
    double ratios[MAX_ROUNDS];
    for (int i = 0; i < rounds; i++)
        ratios[i] = as_cost ? subject->seconds[i] / baseline->seconds[i]
                            : baseline->seconds[i] / subject->seconds[i];

    char merged[32] = "";
    char detail[128];
    if (subject->merged_share > 0)
        snprintf(merged, sizeof merged, "; %.0f%% merged", subject->merged_share * 100);
    snprintf(detail, sizeof detail, "%.2f and %.2f µs a statement%s",
             median_microseconds(subject, rounds), median_microseconds(baseline, rounds), merged);
    report_samples(measure, "x", target, ratios, rounds, detail);
}

void report_ratio(const char *measure, const timing *subject, const timing *baseline,
                  const char *target)
{
    report_pairs(measure, subject, baseline, target, false);
}

void report_cost(const char *measure, const timing *subject, const timing *baseline,
                 const char *target)
{
    report_pairs(measure, subject, baseline, target, true);
}

void report_speed(const timing *subject, const timing *baseline, const char *target)
{
    char measure[96];
    snprintf(measure, sizeof measure, "against %s", baseline->name);
    report_ratio(measure, subject, baseline, target);
}

double peak_megabytes(void)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0)
        fail("cannot read the peak memory");
    return (double)usage.ru_maxrss / KILOBYTE;
}
