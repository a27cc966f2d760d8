/* The option table as text for people. */
#ifndef MESHPLAND_REFERENCE_H
#define MESHPLAND_REFERENCE_H

void reference_print_help(void);
void reference_print_manual(void);
void reference_print_markdown(void);

#endif
