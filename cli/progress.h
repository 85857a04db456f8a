/* The line on the terminal that shows how far the run has come. */
#ifndef PQBATCH_CLI_PROGRESS_H
#define PQBATCH_CLI_PROGRESS_H

#include <stdint.h>

/* Nothing is shown before this call. size is that of all the files, or 0 if it is unknown. */
void progress_start(uint64_t size);

/* The run is past so many bytes, and has run so many more statements. */
void progress_note(uint64_t offset, unsigned statements);

/* So many bytes were passed over, which says nothing of the time that is left. */
void progress_skip(uint64_t offset);

/* Takes the line away, until it next changes. */
void progress_hide(void);

#endif
