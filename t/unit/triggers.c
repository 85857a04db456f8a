/* What the body of a trigger function is found to do. */
#include "harness.h"

#include "sql/trigger.h"

#include <stdlib.h>

/* "+column" for an assignment, the verb's initial and the table for a write, then what it returns.
 */
static const char *summary(const char *text)
{
    static const char *const columns[] = {"at", "At", "a", "b", "id", "n", "x"};
    static const char initials[] = {
        [PQBI_VERB_INSERT] = 'I', [PQBI_VERB_UPDATE] = 'U', [PQBI_VERB_DELETE] = 'D'};
    pqbi_trigger_body body;
    const char *all = "";

    CHECK(pqbi_trigger_parse(&body, text, (pqbi_dialect){.standard_strings = true}));
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (pqbi_trigger_assigns(&body, columns[i]))
            all = test_format("%s+%s ", all, columns[i]);
    for (size_t i = 0; i < body.write_count; i++) {
        const pqbi_token *const name = body.writes[i].table.end - 1;
        all = test_format("%s%c:%.*s ", all, initials[body.writes[i].verb], (int)name->length,
                          name->text);
    }
    all = body.is_read ? test_format("%s%u", all, body.returns) : "unknown";
    free(body.tokens);
    return all;
}

SCENARIO(trigger_bodys_in_the_grammar)
{
    static const char *const cases[][2] = {
        {"BEGIN NEW.at := now(); RETURN NEW; END", "+at 1"},
        {"begin new.\"At\" = now()::timestamp with time zone; new.a[1] := 2; return (new); end;",
         "+At +a 1"},
        {"DECLARE n int := 1; r log; BEGIN n := n + 1; r.x := n; NEW.n := n; RETURN NEW; END",
         "+n 1"},
        {"BEGIN IF NEW.a IS DISTINCT FROM OLD.a THEN NEW.b := extract(year FROM now());"
         " ELSIF false THEN RAISE EXCEPTION 'no %', NEW.a; ELSE RETURN NULL; END IF;"
         " RETURN coalesce(NEW, OLD); END",
         "+b 7"},
        {"BEGIN CASE TG_OP WHEN 'DELETE' THEN DELETE FROM a WHERE id = OLD.id; ELSE"
         " INSERT INTO s.b SELECT NEW.*; UPDATE ONLY c SET n = n + 1; END CASE; RETURN NULL; END",
         "D:a I:b U:c 4"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i][0]);
        CHECK_STR(summary(cases[i][0]), cases[i][1]);
    }
}

SCENARIO(trigger_bodys_outside_it)
{
    static const char *const statements[] = {
        "NEW.n := (SELECT 1)",
        "NEW.n := count(*) FROM t",
        "NEW.n := count(*) distinct FROM t",
        "NEW.n := t.as FROM t",
        "NEW.n := (TABLE t)",
        "NEW := OLD",
        "OLD.n := 1",
        "f.new.n := 1",
        "NEW.v := '\\'",
        "IF count(*) > 0 FROM t THEN NULL; END IF",
        "PERFORM f()",
        "EXECUTE 'x'",
        "RAISE NOTICE 'x'",
        "RETURN f(NEW)",
        "INSERT INTO log SELECT * FROM t",
        "INSERT INTO log VALUES (1) RETURNING n INTO NEW.n",
        "INSERT INTO log WITH w AS (DELETE FROM t) SELECT 1 FROM w",
        "UPDATE log SET n = 1 FROM t",
        "DELETE FROM log USING t",
        "WITH w AS (DELETE FROM t) INSERT INTO log VALUES (1)",
        "NULL; EXCEPTION WHEN others THEN NULL",
        "DECLARE r ALIAS FOR new; BEGIN r.id := 1; END",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        test_context("%s", statements[i]);
        CHECK_STR(summary(test_format("BEGIN %s; RETURN NEW; END", statements[i])), "unknown");
    }
    CHECK_STR(summary("DECLARE r ALIAS FOR new; BEGIN r.id := 1; RETURN NEW; END"), "unknown");
    CHECK_STR(summary(""), "unknown");
}
