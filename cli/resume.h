/* The part of a run that --from-line passes over. */
#ifndef PQBATCH_CLI_RESUME_H
#define PQBATCH_CLI_RESUME_H

#include "runner.h"

/* Runs the statement only if later ones may rest on what it does to the session. */
status resume_skip(runner *run, const item *statement);

/* next is the first item that is not before the wanted place, and previous is where the last was.
 */
status resume_check_place(place wanted, const script *from, place previous, const item *next);

#endif
