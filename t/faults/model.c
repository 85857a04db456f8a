/* Random sequences of every public call, the wrong ones too, checked against a model. */
#include "model.h"
#include "workload.h"

#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 400 };

static const model_call *pick_call(model *w)
{
    const model_call *list = roll(&w->dice, 9) < 4 ? batch_calls : connection_calls;
    size_t total = 0;

    for (const model_call *call = list; call->name; call++)
        total += call->weight;
    for (size_t pick = roll(&w->dice, total); pick >= list->weight; list++)
        pick -= list->weight;
    return list;
}

static void apply(model *w, const model_call *call, size_t link, size_t batch)
{
    /* PQB_TEST_VERBOSE shows the way to a failure. */
    if (getenv("PQB_TEST_VERBOSE"))
        printf("%s: link %zu, batch %zu (flags %u, size %zu, running %d)\n", call->name, link,
               batch, w->batches[batch].flags, w->batches[batch].size, w->batches[batch].running);
    call->call(w, &w->links[link], &w->batches[batch]);
    for (size_t i = 0; i < MODEL_BATCHES; i++)
        books_enter_if_finished(&w->batches[i]);
}

/* A few calls at random, and then all that are left, so that every order comes up. */
static void tear_down(model *w)
{
    static const model_call endings[] = {{"free", 1, model_free_batch},
                                         {"free stream", 1, model_free_stream},
                                         {"detach", 1, model_detach},
                                         {"PQfinish", 1, model_finish}};

    for (size_t n = 0; n < 12; n++) {
        const size_t link = roll(&w->dice, MODEL_LINKS);
        const size_t batch = roll(&w->dice, MODEL_BATCHES);
        apply(w, &endings[roll(&w->dice, COUNT_OF(endings))], link, batch);
    }
    for (size_t ending = 0; ending < COUNT_OF(endings); ending++)
        for (size_t i = 0; i < MODEL_BATCHES; i++)
            apply(w, &endings[ending], i % MODEL_LINKS, i);
}

static size_t run_sequence(size_t sequence)
{
    model w = {.dice = dice_for(sequence)};

    books_open();
    for (size_t i = 0; i < MODEL_BATCHES; i++) {
        model_connect(&w, &w.links[i % MODEL_LINKS], NULL);
        model_new_batch(&w, NULL, &w.batches[i]);
    }
    for (size_t step = 0; step < STEPS; step++) {
        const model_call *call = pick_call(&w);
        const size_t link = roll(&w.dice, 4) == 0;
        test_context("seed %llu, sequence %zu, step %zu: %s", (unsigned long long)sweep_seed(),
                     sequence, step, call->name);
        apply(&w, call, link, roll(&w.dice, MODEL_BATCHES));
    }
    test_context("seed %llu, end of sequence %zu", (unsigned long long)sweep_seed(), sequence);
    tear_down(&w);
    await_other_backends_gone();
    return books_audit();
}

SCENARIO(random_calls)
{
    size_t sequences = 0;
    size_t rows = 0;

    workload_create_tables();
    for (size_t sequence = 0; sequence < sweep_size(40, 5000); sequence++) {
        if (!sweep_takes(sequence))
            continue;
        test_watchdog(30);
        rows += run_sequence(sequence);
        sequences++;
    }
    CHECK(rows > 0);
    printf("model: %zu sequences of %d calls; %zu rows committed\n", sequences, STEPS, rows);
}
