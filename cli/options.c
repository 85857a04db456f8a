#include "options.h"

#include "messages.h"

#include <errno.h>
#include <getopt.h>
#include <pqbatch.h>
#include <stdlib.h>
#include <string.h>

enum { KEEP_GOING = 256, FROM_LINE, REASONS, HELP };

static const char usage[] =
    "pqbatch runs files of SQL as psql does, and merges like statements.\n"
    "\n"
    "Usage: pqbatch [OPTION]... [DBNAME [USERNAME]]\n"
    "\n"
    "  -f, --file=FILE           run this file; may be repeated (default: standard input)\n"
    "  -1, --single-transaction  run all the files as one transaction\n"
    "      --keep-going          report each statement that fails, and go on\n"
    "      --from-line=[FILE:]LINE[+N]\n"
    "                            resume at this line, after its first N statements;\n"
    "                            the settings before it are applied\n"
    "      --reasons             at the end, say why statements did not merge\n"
    "  -q, --quiet               show no progress and no summary\n"
    "\n"
    "  -d, --dbname=DBNAME       the database, or a connection string\n"
    "  -h, --host=HOST           the server's host, or the directory of its socket\n"
    "  -p, --port=PORT           its port\n"
    "  -U, --username=USERNAME   the user\n"
    "  -w, --no-password         never ask for a password\n"
    "  -W, --password            ask for one before connecting\n"
    "\n"
    "  -V, --version             show the version\n"
    "      --help                show this text\n";

static const struct option long_options[] = {{"dbname", required_argument, NULL, 'd'},
                                             {"file", required_argument, NULL, 'f'},
                                             {"from-line", required_argument, NULL, FROM_LINE},
                                             {"help", no_argument, NULL, HELP},
                                             {"host", required_argument, NULL, 'h'},
                                             {"keep-going", no_argument, NULL, KEEP_GOING},
                                             {"no-password", no_argument, NULL, 'w'},
                                             {"password", no_argument, NULL, 'W'},
                                             {"port", required_argument, NULL, 'p'},
                                             {"quiet", no_argument, NULL, 'q'},
                                             {"reasons", no_argument, NULL, REASONS},
                                             {"single-transaction", no_argument, NULL, '1'},
                                             {"username", required_argument, NULL, 'U'},
                                             {"version", no_argument, NULL, 'V'},
                                             {NULL, 0, NULL, 0}};

static _Noreturn void refuse(const char *problem, const char *word)
{
    if (problem != NULL)
        say(NULL, "%s: %s", problem, word);
    say(NULL, "try \"pqbatch --help\"");
    exit(STATUS_FATAL);
}

static bool read_number(const char **text, uint64_t *number)
{
    char *end = NULL;

    if (**text < '0' || **text > '9')
        return false;
    errno = 0;
    *number = strtoull(*text, &end, 10);
    *text = end;
    return errno == 0;
}

static size_t find_file(const options *given, const char *name, size_t length)
{
    size_t found = 0;
    size_t count = 0;

    for (size_t n = 0; n < given->file_count; n++) {
        if (strncmp(given->files[n], name, length) == 0 && given->files[n][length] == '\0') {
            found = n;
            count++;
        }
    }
    if (count != 1)
        refuse("--from-line must name a file that is given once with -f", name);
    return found;
}

static place read_place(const options *given, const char *text)
{
    const char *const colon = strrchr(text, ':');
    const char *rest = colon != NULL ? colon + 1 : text;
    place from = {.file = colon != NULL ? find_file(given, text, (size_t)(colon - text)) : 0};
    bool is_sound = read_number(&rest, &from.line) && from.line > 0;

    if (is_sound && *rest == '+') {
        rest++;
        is_sound = read_number(&rest, &from.nth);
    }
    if (!is_sound || *rest != '\0')
        refuse("--from-line takes [FILE:]LINE[+N]", text);
    if (colon == NULL && given->file_count > 1)
        refuse("with several files, --from-line takes FILE:LINE", text);
    return from;
}

static void take_option(options *given, int option)
{
    switch (option) {
    case 'd':
        given->dbname = optarg;
        break;
    case 'h':
        given->host = optarg;
        break;
    case 'p':
        given->port = optarg;
        break;
    case 'U':
        given->user = optarg;
        break;
    case 'w':
    case 'W':
        given->prompt = option == 'w' ? PASSWORD_NEVER : PASSWORD_ALWAYS;
        break;
    case 'f':
        given->files[given->file_count++] = optarg;
        break;
    case '1':
        given->one_transaction = true;
        break;
    case 'q':
        given->quiet = true;
        break;
    case KEEP_GOING:
        given->keep_going = true;
        break;
    case REASONS:
        given->reasons = true;
        break;
    case 'V':
        printf("pqbatch %d.%d.%d\n", PQB_VERSION_MAJOR, PQB_VERSION_MINOR, PQB_VERSION_PATCH);
        exit(STATUS_OK);
    case HELP:
        fputs(usage, stdout);
        exit(STATUS_OK);
    default:
        refuse(NULL, NULL);
    }
}

options options_read(int argc, char **argv)
{
    /* Static, since it must stay reachable if a mistake ends the program. */
    static options given = {.from.line = 1};
    const char *from = NULL;

    given.files = calloc((size_t)argc + 1, sizeof *given.files);
    if (given.files == NULL)
        exit(say_no_memory());
    for (int option;
         (option = getopt_long(argc, argv, "1d:f:h:p:qU:VwW", long_options, NULL)) != -1;) {
        if (option == FROM_LINE)
            from = optarg;
        else
            take_option(&given, option);
    }
    /* After -d, a bare word is more likely a file that lacks its -f than a user. */
    if (optind < argc && given.dbname == NULL) {
        given.dbname = argv[optind++];
        if (optind < argc && given.user == NULL)
            given.user = argv[optind++];
    }
    if (optind < argc)
        refuse("one argument too many; a file needs -f", argv[optind]);
    if (given.file_count == 0)
        given.files[given.file_count++] = "-";
    if (from != NULL)
        given.from = read_place(&given, from);
    given.from.name = given.files[given.from.file];
    return given;
}
