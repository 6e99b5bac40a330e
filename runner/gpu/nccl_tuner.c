/* A tuner plug-in for NCCL 2.22 and later. It follows the rules in NCCL_TUNER_CONFIG_FILE, and
 * leaves every other call to NCCL. It needs none of NCCL's headers:
 *
 *     cc -O2 -shared -fPIC -o libnccl-tuner-busbench.so nccl_tuner.c
 *
 * A rule is one line. The last two fields may be left out, and -1 stands for "any":
 *
 *     collective,least bytes,most bytes,algorithm,protocol,channels,nodes,ranks,pipelined,registered
 *
 * No function returns an error, since NCCL would then fail the job. A bad line or file is left out
 * with a warning in NCCL's log.
 */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

/* NCCL's numbers. A name's place in its list is its number. */
enum { SUCCESS = 0, LEVEL_WARN = 2, LEVEL_INFO = 3, SUBSYSTEMS_INIT_AND_TUNING = 0x41 };
enum { TREE, RING, COLLNET_DIRECT, COLLNET_CHAIN, NVLS };
enum { MOST_CHANNELS = 64 };
static const char *const COLLECTIVES[] = {"broadcast",     "reduce",    "allgather",
                                          "reducescatter", "allreduce", NULL};
static const char *const ALGORITHMS[] = {"tree", "ring",      "collnet_direct", "collnet_chain",
                                         "nvls", "nvls_tree", "pat",            NULL};
static const char *const PROTOCOLS[] = {"ll", "ll128", "simple", NULL};
typedef void (*Logger)(int level, unsigned long subsystems, const char *file, int line,
                       const char *format, ...);

enum { ANY = -1, LEAST_FIELDS = 8, MOST_FIELDS = 10, MOST_FILE_BYTES = 1 << 20, MOST_WARNINGS = 10 };

#define SAY(level, ...) \
    (log ? log(level, SUBSYSTEMS_INIT_AND_TUNING, "nccl_tuner.c", __LINE__, __VA_ARGS__) : (void)0)

typedef struct {
    int collective, algorithm, protocol;
    uint64_t least_bytes, most_bytes;
    int channels, nodes, ranks, pipelined, registered;
} Rule;

/* One communicator's rules, in the file's order. */
typedef struct {
    size_t ranks, nodes, count;
    Rule rules[];
} Tuner;

static int fits(int wanted, size_t actual) { return wanted == ANY || (size_t)wanted == actual; }

/* ---- Reading the file ---- */

static char *trimmed(char *text) {
    text += strspn(text, " \t");
    char *end = text + strlen(text);
    while (end > text && (end[-1] == ' ' || end[-1] == '\t')) end--;
    *end = '\0';
    return text;
}

/* Each parser returns 0 if the text is not what it reads. */
static int parse_name(const char *text, const char *const *names, int *number) {
    for (*number = 0; names[*number]; ++*number)
        if (strcasecmp(text, names[*number]) == 0) return 1;
    return 0;
}

static int parse_bytes(const char *text, uint64_t *bytes) {
    if (!*text || text[strspn(text, "0123456789")]) return 0;
    errno = 0;
    *bytes = strtoull(text, NULL, 10);
    return errno == 0;
}

static int parse_count(const char *text, uint64_t least, uint64_t most, int *count) {
    uint64_t value;
    *count = ANY;
    if (!text || strcmp(text, "-1") == 0) return 1;
    if (!parse_bytes(text, &value) || value < least || value > most) return 0;
    *count = (int)value;
    return 1;
}

/* Return what is wrong with the line, or NULL if it is a rule. */
static const char *parse_rule(char *line, Rule *rule) {
    const char *fields[MOST_FIELDS] = {NULL};
    int count = 0;
    for (char *rest = line; rest; count++) {
        if (count == MOST_FIELDS) return "it has more than 10 fields";
        char *field = rest;
        if ((rest = strchr(field, ','))) *rest++ = '\0';
        fields[count] = trimmed(field);
    }
    if (count < LEAST_FIELDS) return "it has fewer than 8 fields with commas between them";
    if (!parse_name(fields[0], COLLECTIVES, &rule->collective)) return "unknown collective";
    if (!parse_bytes(fields[1], &rule->least_bytes) || !parse_bytes(fields[2], &rule->most_bytes))
        return "a size is no whole number of bytes";
    if (rule->least_bytes > rule->most_bytes) return "the first size is above the second";
    if (!parse_name(fields[3], ALGORITHMS, &rule->algorithm)) return "unknown algorithm";
    if (!parse_name(fields[4], PROTOCOLS, &rule->protocol)) return "unknown protocol";
    if (!parse_count(fields[5], 1, MOST_CHANNELS, &rule->channels))
        return "the channels must be -1, or 1 to 64";
    if (!parse_count(fields[6], 1, INT_MAX, &rule->nodes) ||
        !parse_count(fields[7], 1, INT_MAX, &rule->ranks) ||
        !parse_count(fields[8], 1, INT_MAX, &rule->pipelined))
        return "a count must be -1 or positive";
    if (!parse_count(fields[9], 0, 1, &rule->registered)) return "field 10 must be -1, 0 or 1";
    return NULL;
}

/* Read all of an open file into a new string. Return why that failed, or NULL. */
static const char *read_text(int file, char **text) {
    struct stat facts;
    if (fstat(file, &facts) != 0) return strerror(errno);
    if (!S_ISREG(facts.st_mode)) return "it is no regular file";
    if (facts.st_size > MOST_FILE_BYTES) return "it is larger than 1 MiB";
    size_t size = (size_t)facts.st_size;
    if (!(*text = calloc(size + 1, 1))) return strerror(errno);
    for (size_t done = 0; done < size;) {
        ssize_t got = read(file, *text + done, size - done);
        if (got == 0) return "it changed while it was read";
        if (got < 0 && errno != EINTR) return strerror(errno);
        if (got > 0) done += (size_t)got;
    }
    return strlen(*text) == size ? NULL : "it is no text in ASCII or UTF-8";
}

/* Return the text's rules for a communicator of this shape, or NULL without memory. */
static Tuner *tuner_from(char *text, const char *path, size_t ranks, size_t nodes, Logger log) {
    size_t most_rules = strlen(text) / (2 * LEAST_FIELDS) + 1;
    Tuner *tuner = calloc(1, sizeof(Tuner) + most_rules * sizeof(Rule));
    if (!tuner) return NULL;
    tuner->ranks = ranks;
    tuner->nodes = nodes;
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0) text += 3; /* a byte order mark */
    int bad_lines = 0;
    for (int number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
        *end = '\0';
        line[strcspn(line, "#")] = '\0';
        if (!*trimmed(line)) continue;
        Rule rule;
        const char *fault = parse_rule(line, &rule);
        if (fault && ++bad_lines <= MOST_WARNINGS)
            SAY(LEVEL_WARN, "busbench tuner: %s, line %d is left out: %s", path, number, fault);
        if (!fault && fits(rule.ranks, ranks) && fits(rule.nodes, nodes))
            tuner->rules[tuner->count++] = rule;
    }
    if (bad_lines > MOST_WARNINGS)
        SAY(LEVEL_WARN, "busbench tuner: %s has %d bad lines in all", path, bad_lines);
    SAY(LEVEL_INFO, "busbench tuner: rules in %s for nodes=%zu ranks=%zu: %zu", path, nodes, ranks,
        tuner->count);
    return tuner;
}

static int start(size_t ranks, size_t nodes, Logger log, void **context) {
    *context = NULL;
    const char *path = getenv("NCCL_TUNER_CONFIG_FILE");
    if (!path) SAY(LEVEL_WARN, "busbench tuner: NCCL_TUNER_CONFIG_FILE is not set");
    if (!path || !*path) return SUCCESS;
    char *text = NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a named pipe would block */
    const char *fault = file < 0 ? strerror(errno) : read_text(file, &text);
    if (fault)
        SAY(LEVEL_WARN, "busbench tuner: %s is left out: %s", path, fault);
    else
        *context = tuner_from(text, path, ranks, nodes, log);
    if (file >= 0) close(file);
    free(text);
    return SUCCESS;
}

static int finish(void *context) {
    free(context);
    return SUCCESS;
}

/* ---- Choosing for a call ---- */

static float least_cost(const float *costs, int count) {
    float least = -1;
    for (int at = 0; at < count; at++)
        if (costs[at] >= 0 && (least < 0 || costs[at] < least)) least = costs[at];
    return least;
}

/* Ring loses precision in a float8 reduction over more than eight ranks. NCCL tells a plug-in no
 * dtype, but it then multiplies Ring's costs by 1024. */
static int is_shunned(const Tuner *tuner, const Rule *rule, float cost, float least) {
    return rule->algorithm == RING && tuner->ranks > 8 && cost > 256 * least;
}

/* Up to 2.30, NCCL does not hold these algorithms to the channels that the communicator has. */
static int takes_channels(const Tuner *tuner, const Rule *rule) {
    int reduces_in_the_network = rule->algorithm == COLLNET_DIRECT ||
                                 rule->algorithm == COLLNET_CHAIN ||
                                 (rule->algorithm == NVLS && tuner->nodes > 1);
    return rule->channels != ANY && !reduces_in_the_network;
}

/* `costs` has a row of protocols for each algorithm, in one flat array. NCCL runs the entry with
 * the least cost, and a negative cost marks what it cannot run. */
static int choose(void *context, int collective, size_t bytes, int pipelined, float *costs,
                  int algorithms, int protocols, int registered, int *channels) {
    const Tuner *tuner = context;
    for (size_t at = 0; tuner && at < tuner->count; at++) {
        const Rule *rule = &tuner->rules[at];
        if (rule->collective != collective) continue;
        if (bytes < rule->least_bytes || bytes > rule->most_bytes) continue;
        if (!fits(rule->pipelined, (size_t)pipelined)) continue;
        if (!fits(rule->registered, (size_t)registered)) continue;
        if (rule->algorithm >= algorithms || rule->protocol >= protocols) continue;
        float *cost = &costs[rule->algorithm * protocols + rule->protocol];
        float least = least_cost(costs, algorithms * protocols);
        if (!(*cost >= 0) || is_shunned(tuner, rule, *cost, least)) continue;
        /* Just the least, and not 0: newer releases hold this cost against that of a symmetric
         * kernel, which should still win where it would have won. */
        *cost = 0.999f * least;
        if (takes_channels(tuner, rule)) *channels = rule->channels;
        break;
    }
    return SUCCESS;
}

/* ---- The interfaces ----
 * NCCL takes the newest that it knows: v3 from 2.22, v4 from 2.24, and v5 from 2.28. v6 and v7 add
 * nothing that a rule could use. v2 does not say what NCCL cannot run, so it is not offered. */

/* v3 does not say whether the buffers are registered. */
static int choose_v3(void *context, int collective, size_t bytes, int pipelined, float *costs,
                     int algorithms, int protocols, int *channels) {
    return choose(context, collective, bytes, pipelined, costs, algorithms, protocols, 0, channels);
}

static int start_v5(void **context, uint64_t communicator, size_t ranks, size_t nodes, Logger log,
                    void *nvlink_domains, void *model_constants) {
    (void)communicator, (void)nvlink_domains, (void)model_constants;
    return start(ranks, nodes, log, context);
}

const struct {
    const char *name;
    int (*start)(size_t, size_t, Logger, void **);
    int (*choose)(void *, int, size_t, int, float *, int, int, int *);
    int (*finish)(void *);
} ncclTunerPlugin_v3 = {"busbench", start, choose_v3, finish};

const struct {
    const char *name;
    int (*start)(size_t, size_t, Logger, void **);
    int (*choose)(void *, int, size_t, int, float *, int, int, int, int *);
    int (*finish)(void *);
} ncclTunerPlugin_v4 = {"busbench", start, choose, finish};

const struct {
    const char *name;
    int (*start)(void **, uint64_t, size_t, size_t, Logger, void *, void *);
    int (*choose)(void *, int, size_t, int, float *, int, int, int, int *);
    int (*finish)(void *);
} ncclTunerPlugin_v5 = {"busbench", start_v5, choose, finish};
