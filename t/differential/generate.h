/* Makes up schemas, statements, values and episodes. */
#ifndef DIFFERENTIAL_GENERATE_H
#define DIFFERENTIAL_GENERATE_H

#include "pattern.h"

/* In a sample, # stands for a number of four digits, and ~ for a character outside ASCII. */
typedef struct {
    const char *name;
    Oid explicit_type;        /* another type, or the same, that a caller might give; or 0 */
    const char *spellings[2]; /* of one value */
    const char *odd[5];       /* good values that are easy to mangle */
    const char *unreadable;   /* refused when it is bound */
    const char *unfit;        /* refused when it is assigned */
} value_type;

typedef struct {
    vocabulary words;
    const value_type *c_type, *d_type;
    const char *dump; /* a query for all that it holds */
    int next_key;
} table;

typedef struct {
    table *on;
    slotted_sql text;
    bool typed;
    bool sized; /* small numbers have any integer type, and a NULL has none */
} shape;

enum { TABLE_COUNT = 2, SHAPE_COUNT = 10, FIRST_KEY = 1000 };

typedef struct {
    dice dice;
    PGconn *converter; /* turns text into binary values */
    const char *wide_character;
    /* A custom plan checks a constant's length even if no row is touched, and a generic plan does
     * not. Unfit values are used only where both sides are held to generic plans. */
    bool generic_plans;
    bool ordinary; /* only what must merge: no triggers and their like, and no bad values */
    bool hostile;  /* the schema of that name has something in it, and comes before pg_catalog */
    bool clerical; /* the session often takes a role that has only column privileges */
    bool on_citus; /* most keys and statements are of the kinds that merge there */
    bool unmerged; /* no job has PQB_MERGE */
    bool written;  /* most runs have their values in the SQL, or comments */
    bool escapes_strings; /* standard_conforming_strings is off */
    bool settled; /* by settle_shapes; runs are then long enough for the default decisions */
    const char *const *type_names; /* of the key and two columns; NULL to choose them at random */
    const value_type *key_type;
    table tables[TABLE_COUNT];
    shape shapes[SHAPE_COUNT];
    int next_tag;
} world;

/* How the values of one run of like statements are chosen. */
typedef struct {
    int repeats; /* percent of keys that were just used */
    int respelt; /* percent of keys that are not written the usual way */
    int faults;  /* percent of statements with a bad value */
    int binary;  /* percent of values */
    enum { AS_IT_IS, WITH_COMMENTS, WITH_LITERALS, WITH_SEVERAL_ROWS } writing;
    int rare_spellings; /* percent of literals */
} temper;

const value_type *pick_key_type(dice *d, bool ordinary);
const value_type *pick_column_type(dice *d);
const value_type *type_named(const char *name);
void fill_values(world *w, const shape *form, temper mood, statement *out);
/* For a statement that has been filled with values in text. */
void write_values(world *w, const shape *form, temper mood, statement *out);
const char *copy_line(world *w, table *on, temper mood);

/* Fills in the tables, and returns the SQL that creates them. */
const char *make_schema(world *w);
/* SQL for a superuser, which fills the schema "hostile" with casts and with namesakes. */
const char *make_traps(world *w);
/* DDL that gives a table one more feature, or takes one away. It may fail. */
const char *make_change(world *w);

shape make_shape(world *w, table *on, const char *pattern);
shape random_shape(world *w);
extern const char *const ordinary_patterns[];
extern const size_t ordinary_pattern_count;

job make_run_job(world *w, const shape *form, temper mood, size_t count, unsigned flags);
episode make_setup_episode(world *w);
episode make_episode(world *w);
episode make_long_episode(world *w, const shape *form);

/* Chooses a few shapes, and runs them on the subject until they merge under the quick guard. */
void settle_shapes(world *w, const side *subject);

#endif
