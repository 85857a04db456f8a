/*
 * delay-line MILLISECONDS COMMAND...
 *
 * Runs COMMAND in a private network namespace, where BENCH_FAR_HOST is a second
 * address of the same host, that round trip away. A TUN device takes each packet
 * for that address, and gets it back half a round trip later with its source and
 * destination swapped. So TCP itself sees the delay, which a proxy would hide by
 * acknowledging early. The namespace has no name and no way out, and is gone when
 * its last process ends. Exits with 77 if the machine does not allow this.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define DEVICE "delay0"
#define NEAR_ADDRESS "192.0.2.1"
#define FAR_ADDRESS "192.0.2.2"

enum { EXIT_UNAVAILABLE = 77, MTU = 1500, QUEUE_PACKETS = 16384, LONGEST_MS = 10000 };

static const int64_t second_ns = 1000000000;

typedef struct {
    int64_t due_ns;
    size_t length;
    union {
        struct iphdr header;
        char bytes[MTU];
    } as;
} packet;

static packet queue[QUEUE_PACKETS];

static void require(int result, const char *action)
{
    if (result >= 0)
        return;
    fprintf(stderr, "delay-line: cannot %s: %s\n", action, strerror(errno));
    exit(EXIT_UNAVAILABLE);
}

static void set_address(int control, unsigned long which, const char *address)
{
    struct ifreq request = {.ifr_name = DEVICE};
    const struct sockaddr_in value = {.sin_family = AF_INET, .sin_addr = {inet_addr(address)}};
    memcpy(&request.ifr_addr, &value, sizeof value);
    require(ioctl(control, which, &request), "set an address");
}

/* Moves this process to a new network, and returns the descriptor of its TUN device. */
static int make_network(void)
{
    require(unshare(CLONE_NEWNET), "make a network namespace (this needs root)");
    const int tun = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    require(tun, "open /dev/net/tun");
    struct ifreq device = {.ifr_name = DEVICE, .ifr_flags = IFF_TUN | IFF_NO_PI};
    require(ioctl(tun, TUNSETIFF, &device), "make a TUN device");

    const int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    require(control, "make a socket");
    set_address(control, SIOCSIFADDR, NEAR_ADDRESS);
    set_address(control, SIOCSIFDSTADDR, FAR_ADDRESS);
    /* The usual queue of 500 packets would drop part of every burst. */
    device.ifr_qlen = QUEUE_PACKETS;
    require(ioctl(control, SIOCSIFTXQLEN, &device), "lengthen the queue");
    device.ifr_flags = IFF_UP;
    require(ioctl(control, SIOCSIFFLAGS, &device), "bring up the TUN device");
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    require(ioctl(control, SIOCSIFFLAGS, &loopback), "bring up the loopback device");
    close(control);
    return tun;
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * second_ns + now.tv_nsec;
}

/* Returns 1 for a packet to send back, 0 for one to drop, and -1 if none has come. */
static int receive(int tun, packet *next, int64_t delay_ns)
{
    const ssize_t length = read(tun, next->as.bytes, MTU);
    if (length < 0)
        return -1;
    struct iphdr *header = &next->as.header;
    if ((size_t)length < sizeof *header || header->version != IPVERSION)
        return 0;
    /* Checksums are sums, so the swap leaves them right. */
    const uint32_t source = header->saddr;
    header->saddr = header->daddr;
    header->daddr = source;
    next->length = (size_t)length;
    next->due_ns = now_ns() + delay_ns;
    return 1;
}

static _Noreturn void reflect(int tun, int64_t delay_ns)
{
    size_t taken = 0;
    size_t returned = 0;
    for (;;) {
        int kept = 0;
        while (taken - returned < QUEUE_PACKETS &&
               (kept = receive(tun, &queue[taken % QUEUE_PACKETS], delay_ns)) >= 0)
            taken += (size_t)kept;

        const int64_t now = now_ns();
        for (; returned < taken && queue[returned % QUEUE_PACKETS].due_ns <= now; returned++) {
            const packet *due = &queue[returned % QUEUE_PACKETS];
            require((int)write(tun, due->as.bytes, due->length), "return a packet");
        }

        const int64_t wait_ns =
            returned < taken ? queue[returned % QUEUE_PACKETS].due_ns - now : second_ns;
        const struct timespec wait = {wait_ns / second_ns, wait_ns % second_ns};
        struct pollfd device = {.fd = tun, .events = taken - returned < QUEUE_PACKETS ? POLLIN : 0};
        ppoll(&device, 1, &wait, NULL);
    }
}

int main(int argc, char **argv)
{
    char *end = NULL;
    const long round_trip_ms = argc > 2 ? strtol(argv[1], &end, 10) : 0;
    if (round_trip_ms <= 0 || round_trip_ms > LONGEST_MS || *end) {
        fputs("usage: delay-line MILLISECONDS COMMAND...\n", stderr);
        return EXIT_FAILURE;
    }
    const int tun = make_network();

    /* The command takes over this process, and the reflector lives as long as it does. */
    const pid_t command = getpid();
    const pid_t reflector = fork();
    require(reflector, "fork");
    if (reflector == 0) {
        require(prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the command");
        if (getppid() != command)
            return EXIT_SUCCESS;
        reflect(tun, round_trip_ms * second_ns / 1000 / 2);
    }
    require(setenv("BENCH_FAR_HOST", FAR_ADDRESS, 1), "set BENCH_FAR_HOST");
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return EXIT_FAILURE;
}
