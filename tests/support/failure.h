/* The assertion for calls that must fail. */
#ifndef MESHPLAN_TESTS_SUPPORT_FAILURE_H
#define MESHPLAN_TESTS_SUPPORT_FAILURE_H

#include "meshplan/error.h"
#include "support/suite.h"

#include <string.h>

/* The call fills `error`, and must fail with that status and a message that holds `text`. */
#define ASSERT_FAILS(call, wanted, error, text)                                                  \
    do {                                                                                         \
        mp_status got = (call);                                                                  \
        ck_assert_msg(got == (wanted) && (error).status == got && strstr((error).message, text), \
                      "wanted %s \"%s\", got %s %s", mp_status_name(wanted), text,               \
                      mp_status_name(got), got ? (error).message : "");                          \
    } while (0)

#endif
