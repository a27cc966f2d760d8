/* Reads the input as a run of choices, so that nearly every mutation makes a well-formed request.
 */
#ifndef MESHPLAN_TESTS_CHOICES_H
#define MESHPLAN_TESTS_CHOICES_H

#include "support/suite.h"

#include <stdbool.h>
#include <stddef.h>

/* From now on random_below, which is linked in place of the suites' own, follows these bytes. */
void choices_start(const uint8_t *data, size_t size);

#define CHOOSE(table) (table)[random_below(sizeof(table) / sizeof *(table))]

/* Mostly from 0 up to `usual`, and now and then a number that breaks careless arithmetic. */
int64_t choose_number(int64_t usual);

/* Up to `most` such numbers, in `out`; returns how many. */
size_t choose_numbers(int64_t usual, size_t most, int64_t *out);

enum { CHOSEN_LAYOUT_BYTES = 256 };
/* A layout over the axes a, b and c. */
const char *choose_layout(size_t ndim, bool may_be_pending, char text[CHOSEN_LAYOUT_BYTES]);

#endif
