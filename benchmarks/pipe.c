// Prints the microseconds that one byte takes to reach another process through a pipe, and to come back.
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { ROUND_TRIPS = 20000 };

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(void) {
  int there[2], back[2];
  char byte = 0;
  if (pipe(there) || pipe(back)) return 1;
  if (fork() == 0) {
    close(there[1]);
    while (read(there[0], &byte, 1) == 1)
      if (write(back[1], &byte, 1) != 1) return 1;
    return 0;
  }
  double start = microseconds();
  for (int trip = 0; trip < ROUND_TRIPS; ++trip)
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
  printf("%g\n", (microseconds() - start) / ROUND_TRIPS);
  return 0;
}
