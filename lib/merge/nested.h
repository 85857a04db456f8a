/* Turns a binary array into text, since only as text can it be an element of another array. */
#ifndef PQBI_MERGE_NESTED_H
#define PQBI_MERGE_NESTED_H

#include "merge/array.h"

/*
 * True for a well-formed list, counted from 1, of integers, strings or uuids. Appends its text to
 * out, unless that is NULL.
 */
bool pqbi_nested_to_text(const pqbi_element *element, pqbi_param array, pqbi_buffer *out);

#endif
