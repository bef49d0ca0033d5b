/* Names for one compilation of the kernels. The build defines FS_TARGET and FS_LANES. */
#ifndef FS_TARGET_H
#define FS_TARGET_H

#define FS_JOIN_(a, b) a##_##b
#define FS_JOIN(a, b) FS_JOIN_(a, b)
#define FS_QUOTE_(a) #a
#define FS_QUOTE(a) FS_QUOTE_(a)

/* Any symbol that is not static needs this, or the targets' copies clash. */
#define FS_TARGETED(name) FS_JOIN(name, FS_TARGET)
#define FS_TARGET_NAME FS_QUOTE(FS_TARGET)

#endif
