/* The model test's books: how many copies of each row the table may hold. */
#ifndef BOOKS_H
#define BOOKS_H

#include "harness.h"

enum { MODEL_STATEMENTS = 64, NO_ROW = -1 };

/* A batch, and what the model knows of it. */
typedef struct {
    pqb_batch *batch;
    unsigned flags;
    size_t size;
    int64_t rows[MODEL_STATEMENTS]; /* the row that each statement writes, or NO_ROW */
    int64_t leader;                 /* later rows share the fate of this one, or NO_ROW */
    bool spoilt;                    /* an add failed */
    bool running;                   /* sealed, and not yet entered in the books */
    const pqb_conn *owed_by;        /* has yet to give it back */
    uint64_t seal_number;
} model_batch;

/** Empties the books and the table. */
void books_open(void);

/** A new row, which is kept exactly as often as leader, unless that is NO_ROW. */
int64_t books_new_row(int64_t leader);

/** Enters one run of the row's statement. */
void books_enter(int64_t row, pqb_outcome outcome);

/** Takes back a run that was entered as unknown. */
void books_withdraw(int64_t row);

/** Enters a running batch if it has finished. */
void books_enter_if_finished(model_batch *m);

/** For a batch that is about to be freed or cleared. */
void books_forget(model_batch *m);

/** Compares the books with the table, and returns the number of rows in it. */
size_t books_audit(void);

#endif
