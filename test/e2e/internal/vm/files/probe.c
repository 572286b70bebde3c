// probe is a container process that appends what happens to it to /e2e/events.
//
//   probe NAME [OPTION...]     Each line is "SECONDS_SINCE_BOOT NAME EVENT [KEY=NUMBER...]".
//
//   drain=S     time between SIGTERM and exit; "alive" is recorded every half second meanwhile
//   hold        after SIGTERM, also wait for the cue "release"
//   ignore      never exit on SIGTERM
//   deaf        record SIGINT as "sigint" and do nothing else; without this it then counts as SIGTERM
//   life=S      exit unasked after this long
//   code=N      exit code
//   mem=MIB     use this much memory
//   children=N  fork this many idle children
//   port=N      serve /hook (which takes 2 s), /hook-fail and /live
//   hook        act as an exec hook: record "hook", wait for drain (and hold), record "hookdone"
//   N:OPTION    apply the option only on the Nth start of NAME, counted across boots
//
// A cue is a file /e2e/state/NAME/CUE, removed when taken: quit, crash (exit 137), sick (/live fails from now on),
// ping (record "pong") and grow (take memory until the kernel has killed something). The cue release stays.
//
// Its last data is the file saved.ATTEMPT in the same directory, written at exit and not synced.
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char *name;
static char state[512];
static int attempt, port, code, deaf;
static volatile int sick;

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_BOOTTIME, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

// Returns the number that follows key in a file.
static long number(const char *path, const char *key) {
  char text[16384] = "";
  int fd = open(path, O_RDONLY);
  ssize_t n, size = 0;
  while ((n = read(fd, text + size, sizeof text - 1 - size)) > 0) size += n;
  close(fd);
  char *at = strstr(text, key);
  return at ? atol(at + strlen(key)) : 0;
}

static void record(const char *event) {
  int fd = open("/e2e/events", O_WRONLY | O_APPEND);
  dprintf(fd, "%.3f %s %s attempt=%d score=%ld code=%d\n", now(), name, event, attempt, number("/proc/self/oom_score_adj", ""), code);
  close(fd);
}

static int cue(const char *what) {
  char path[600];
  snprintf(path, sizeof path, "%s%s", state, what);
  return unlink(path) == 0;
}

static int released(void) {
  char path[600];
  snprintf(path, sizeof path, "%srelease", state);
  return access(path, F_OK) == 0;
}

// Returns how often NAME has started, after adding this start if it is one.
static int count_starts(int add) {
  char path[600];
  umask(0);
  snprintf(state, sizeof state, "/e2e/state/%s/", name);
  for (char *p = state + 1; (p = strchr(p, '/')); *p++ = '/') *p = 0, mkdir(state, 0777);
  snprintf(path, sizeof path, "%sstarts", state);
  int fd = open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
  if (add) dprintf(fd, ".");
  int starts = lseek(fd, 0, SEEK_END);
  close(fd);
  return starts;
}

static void save(void) {
  char path[600];
  snprintf(path, sizeof path, "%ssaved.%d", state, attempt);
  int fd = open(path, O_WRONLY | O_CREAT, 0666);
  dprintf(fd, "%.3f\n", now());
  close(fd);
}

static void *take(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

static void grow(void) {
  enum { chunk = 4 << 20, most = 512 };
  void *chunks[most];
  int n = 0;
  long kills = number("/proc/vmstat", "oom_kill ");
  while (n < most && number("/proc/vmstat", "oom_kill ") == kills) chunks[n++] = take(chunk);
  while (n) munmap(chunks[--n], chunk);
  record("grown");
}

static void *serve(void *unused) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
  int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 16)) exit(70);
  for (;;) {
    char request[2048] = "";
    int fd = accept(listener, NULL, NULL), failed = 0;
    if (read(fd, request, sizeof request - 1) > 0) {
      if (strstr(request, "GET /hook")) record("hook");
      if (strstr(request, "GET /hook ")) sleep(2), record("hookdone");
      if (strstr(request, "GET /live") && sick) record("unhealthy"), failed = 1;
      if (strstr(request, "GET /hook-fail")) failed = 1;
      dprintf(fd, "HTTP/1.0 %s\r\nContent-Length: 0\r\n\r\n", failed ? "500 Failed" : "200 OK");
    }
    close(fd);
  }
  return unused;
}

// Waits up to the given time for a stop signal and says whether one came.
static int stopped(const sigset_t *set, double seconds) {
  if (seconds < 0) seconds = 0;
  struct timespec t = {(time_t)seconds, (long)((seconds - (time_t)seconds) * 1e9)};
  int got = sigtimedwait(set, NULL, &t);
  if (got == SIGINT && name) record("sigint");
  return got == SIGTERM || (got == SIGINT && !deaf);
}

// Takes the cues that apply before and after SIGTERM, and says whether to exit.
static int obey(void) {
  if (cue("ping")) record("pong");
  if (cue("sick")) sick = 1;
  if (cue("grow")) grow();
  if (cue("crash")) record("crash"), _exit(137); // the first process of a namespace cannot signal itself
  return cue("quit");
}

int main(int argc, char **argv) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGTERM);
  sigaddset(&set, SIGINT);
  sigprocmask(SIG_BLOCK, &set, NULL);
  signal(SIGPIPE, SIG_IGN);
  if (argc < 2) { // the sandbox's pause process
    while (!stopped(&set, 1e6)) continue;
    return 0;
  }

  name = argv[1];
  double drain = 0, life = 1e8;
  int mem = 0, children = 0, hook = 0, hold = 0;
  for (int i = 2; i < argc; i++) hook |= !strcmp(argv[i], "hook");
  attempt = count_starts(!hook);
  for (int i = 2; i < argc; i++) {
    char *option = argv[i], *colon = strchr(option, ':');
    if (colon && atoi(option) != attempt) continue;
    if (colon) option = colon + 1;
    sscanf(option, "drain=%lf", &drain);
    sscanf(option, "life=%lf", &life);
    sscanf(option, "code=%d", &code);
    sscanf(option, "mem=%d", &mem);
    sscanf(option, "children=%d", &children);
    sscanf(option, "port=%d", &port);
    if (!strcmp(option, "ignore")) drain = 1e8;
    if (!strcmp(option, "hold")) hold = 1;
    if (!strcmp(option, "deaf")) deaf = 1;
  }
  if (hook) {
    record("hook");
    for (double end = now() + drain; now() < end || (hold && !released());) usleep(200000);
    record("hookdone");
    return code;
  }

  prctl(PR_SET_NAME, basename(name)); // names the victim in the kernel's OOM report
  if (mem) take((size_t)mem << 20);
  while (children-- > 0)
    if (fork() == 0)
      for (;;) pause();
  pthread_t server;
  if (port) pthread_create(&server, NULL, serve, NULL);
  record("start");
  printf("%s started\n", name);
  fflush(stdout);

  int signalled = 0;
  for (double end = now() + life; now() < end && !obey() && !(signalled = stopped(&set, 0.5));) continue;
  if (signalled) {
    record("term");
    for (double end = now() + drain; !obey();) {
      double left = end - now();
      if (left <= 0 && (!hold || released())) break;
      record(stopped(&set, left > 0 && left < 0.5 ? left : 0.5) ? "term" : "alive");
    }
  }
  save();
  record("exit");
  return code;
}
