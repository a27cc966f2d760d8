/* Included before all else in the files of meshpland_next. */
#include "meshplan/base.h"

enum { THIS_PLANNER_VERSION = MP_PLANNER_VERSION };
#undef MP_PLANNER_VERSION
#define MP_PLANNER_VERSION (THIS_PLANNER_VERSION + 1)
