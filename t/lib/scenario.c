/* The list of scenarios, and the main() that runs one of them. */
#include "harness.h"
#include "system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SCENARIOS = 512, DEFAULT_WATCHDOG_SECONDS = 60 };

static struct {
    const char *name;
    void (*run)(void);
} scenarios[MAX_SCENARIOS];
static size_t scenario_count;

void test_register(const char *name, void (*run)(void))
{
    CHECK(scenario_count < MAX_SCENARIOS);
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

int main(int argc, char **argv)
{
    system_start();
    if (argc != 2) {
        fprintf(stderr, "usage: %s --list | SCENARIO\n", argv[0]);
        return 2;
    }
    if (strcmp(argv[1], "--list") == 0) {
        for (size_t i = 0; i < scenario_count; i++)
            puts(scenarios[i].name);
        return EXIT_SUCCESS;
    }
    for (size_t i = 0; i < scenario_count; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            test_watchdog(DEFAULT_WATCHDOG_SECONDS);
            scenarios[i].run();
            return EXIT_SUCCESS;
        }
    }
    fprintf(stderr, "%s: no scenario is called %s\n", argv[0], argv[1]);
    return 2;
}
