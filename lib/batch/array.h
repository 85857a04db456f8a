/* Packs the values that a run gives one parameter into an array, as the server reads it. */
#ifndef PQBI_BATCH_ARRAY_H
#define PQBI_BATCH_ARRAY_H

#include "base/codec/binary.h"
#include "base/util/buffer.h"
#include "batch/statement.h"

/* How the client can turn a value's text into the binary form that means the same. */
typedef enum {
    PQBI_CODEC_NONE,
    PQBI_CODEC_INT2,
    PQBI_CODEC_INT4,
    PQBI_CODEC_INT8,
    PQBI_CODEC_STRING, /* the two forms are the same bytes */
    PQBI_CODEC_JSONB,
    PQBI_CODEC_UUID,
    PQBI_CODEC_ARRAY /* arrays cannot hold arrays: it goes as a string, for the server to cast */
} pqbi_codec;

typedef struct pqbi_element {
    Oid type;
    pqbi_codec codec;
    char delimiter;
    bool converted;  /* by the server's encoding, which can make or hide a backslash */
    bool text_nulls; /* array_nulls is on */
} pqbi_element;

enum {
    PQBI_FITS_TEXT = 1,
    PQBI_FITS_BINARY = 2,
    PQBI_UUID_SIZE = 16,
    PQBI_SCRATCH_SIZE = PQBI_UUID_SIZE
};

pqbi_codec pqbi_codec_of(Oid base_type);

static inline bool pqbi_codec_is_integer(pqbi_codec codec)
{
    return codec >= PQBI_CODEC_INT2 && codec <= PQBI_CODEC_INT8;
}

static inline size_t pqbi_integer_size(pqbi_codec codec)
{
    return (size_t)2 << (codec - PQBI_CODEC_INT2);
}

/*
 * The formats of array that can carry this value. If binary is one of them, and the value is an
 * integer or a uuid, *binary receives that form of it, in scratch; otherwise the value itself.
 */
unsigned pqbi_element_fit(const pqbi_element *element, pqbi_param value,
                          char scratch[PQBI_SCRATCH_SIZE], pqbi_param *binary);

/* Takes only the usual layout, in either letter case. */
bool pqbi_uuid_to_binary(const char *text, size_t length, char out[PQBI_UUID_SIZE]);

/* False if the server might read the value otherwise once it stands in a text array. */
bool pqbi_can_be_escaped(const pqbi_element *element, pqbi_param value);

/* Starts a binary array. */
void pqbi_array_start(pqbi_buffer *out, Oid type, size_t count);

void pqbi_array_add_int4(pqbi_buffer *out, uint32_t integer);

/* Adds what pqbi_element_fit gave in *binary to a binary array. */
void pqbi_array_add_binary(pqbi_buffer *out, const pqbi_element *element, pqbi_param value);

/*
 * Writes an element of a text array, in quotes unless it is NULL, and returns its end. It escapes
 * byte by byte, which is wrong in an encoding where a character can end in a backslash.
 */
char *pqbi_put_element(char *out, const char *text, size_t length);

/* Adds a value to a text array, after a separator: the opening brace or the delimiter. */
void pqbi_array_add_text(pqbi_buffer *out, char separator, pqbi_param value);

#endif
