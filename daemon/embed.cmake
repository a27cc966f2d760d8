# cmake -DINPUT=FILE -DOUTPUT=FILE -P embed.cmake: a file's bytes as a C initialiser list.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE ${OUTPUT} "${bytes}\n")
