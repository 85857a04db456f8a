#include "options.h"

#include "../common.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char usage[] =
    "usage: load [OPTION]... TABLE < FILE\n"
    "Inserts or updates one row of TABLE for each row of a CSV file. The header names the\n"
    "columns, and shows whether commas, semicolons, tabs or bars part them. An empty field is\n"
    "NULL, and spaces around a field are dropped; quotes keep both as text.\n"
    "\n"
    "  --dsn CONNINFO      where to connect (default: the PG variables)\n"
    "  --key A,B           the unique columns that find a row (default: the primary key)\n"
    "  --refused FILE      where refused rows go, with their reasons (default: refused.csv)\n"
    "  --from-line N       resume at this line, and add to the file of refused rows\n"
    "  --encoding NAME     the input's encoding, such as WIN1252 (default: UTF8)\n"
    "  --date-order ORDER  dmy, mdy or ymd, for dates such as 01/02/2024 or 4-Mar-24\n"
    "  --decimal-mark C    . or , for numbers such as 1,234.5 or 1.234,5\n"
    "  --null TEXT         another spelling of NULL, such as NA\n"
    "\n"
    "Exit status: 0 every row was loaded; 1 some were refused and the rest loaded;\n"
    "2 nothing was done; 3 it stopped early, and says where to resume.\n";

static bool set_option(options *self, int option, const char *value)
{
    switch (option) {
    case 'd':
        self->dsn = value;
        return true;
    case 'k':
        self->key = value;
        return true;
    case 'r':
        self->refused_path = value;
        return true;
    case 'f':
        return parse_integer(value, 1, INT64_MAX, &self->from_line);
    case 'e':
        self->encoding = value;
        return true;
    case 'o':
        self->date_order = value;
        self->rules.date_order = strcasecmp(value, "ymd") == 0 ? ORDER_YEAR_FIRST : ORDER_YEAR_LAST;
        return strcasecmp(value, "dmy") == 0 || strcasecmp(value, "mdy") == 0 ||
               strcasecmp(value, "ymd") == 0;
    case 'm':
        self->rules.decimal_mark = value[0];
        return strcmp(value, ".") == 0 || strcmp(value, ",") == 0;
    case 'n':
        self->rules.null_text = value;
        return true;
    default:
        return false;
    }
}

options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"dsn", required_argument, NULL, 'd'},
                                          {"key", required_argument, NULL, 'k'},
                                          {"refused", required_argument, NULL, 'r'},
                                          {"from-line", required_argument, NULL, 'f'},
                                          {"encoding", required_argument, NULL, 'e'},
                                          {"date-order", required_argument, NULL, 'o'},
                                          {"decimal-mark", required_argument, NULL, 'm'},
                                          {"null", required_argument, NULL, 'n'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    options self = {.dsn = "", .refused_path = "refused.csv", .encoding = "UTF8"};
    int option = 0;
    int index = 0;

    while ((option = getopt_long(argc, argv, "", known, &index)) != -1 && option != '?') {
        if (option == 'h') {
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        }
        if (!set_option(&self, option, optarg)) {
            fprintf(stderr, "load: --%s cannot be \"%s\"; see --help\n", known[index].name, optarg);
            exit(NOT_STARTED);
        }
    }
    if (option == '?' || argc - optind != 1) {
        fputs(usage, stderr);
        exit(NOT_STARTED);
    }
    self.table = argv[optind];
    return self;
}
