/* Finding the name that a user meant. */
#ifndef MESHPLAN_NAMES_H
#define MESHPLAN_NAMES_H

#include "meshplan/base.h"

MP_BEGIN_DECLS

/* How many letters must be added, dropped, changed or swapped with a neighbour to turn one name
 * into the other. Letter case does not count, nor does anything past 63 letters. */
int mp_name_distance(const char *a, const char *b);

MP_END_DECLS

#endif
