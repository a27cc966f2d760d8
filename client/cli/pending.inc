__attribute__((weak)) int mp_op_describe(void) { return 0; }
__attribute__((weak)) const char *mp_step_op_name(void) { return "step"; }
