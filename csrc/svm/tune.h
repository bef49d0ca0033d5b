#define P(i, v) (v)
#define STAT(i, v)
#define TRACE
