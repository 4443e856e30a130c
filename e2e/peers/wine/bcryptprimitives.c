// Rust's standard library gets random bytes from this library, which Wine 8 lacks. It is for the tests alone.

#include <windows.h>

BOOLEAN NTAPI SystemFunction036(void *buffer, ULONG size);

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *buffer, SIZE_T size) { return SystemFunction036(buffer, size); }
