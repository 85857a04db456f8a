/* A connection's rules, found by form. */
#include "merge/rule.h"

#include <stdlib.h>

enum { MAX_RULES = 256 };

pqbi_merger *pqbi_merger_new(void)
{
    return calloc(1, sizeof(pqbi_merger));
}

void pqbi_merger_free(pqbi_merger *merger)
{
    if (merger == NULL)
        return;
    while (merger->rules != NULL) {
        pqbi_rule *const rule = merger->rules;
        merger->rules = rule->next;
        pqbi_rule_release(rule);
    }
    pqbi_workspace_free(&merger->workspace);
    free(merger);
}

void pqbi_merger_forget(pqbi_merger *merger)
{
    for (pqbi_rule *rule = merger == NULL ? NULL : merger->rules; rule != NULL; rule = rule->next)
        pqbi_rule_forget(rule);
}

static bool is_rule_for(const pqbi_rule *rule, const pqbi_form *form, pqbi_dialect dialect)
{
    if (rule->hash != form->hash || rule->width != form->value_count ||
        rule->result_format != form->result_format || rule->dialect.encoding != dialect.encoding ||
        rule->dialect.standard_strings != dialect.standard_strings)
        return false;
    for (size_t i = 0; i < rule->width; i++)
        if (rule->declared_types[i] != form->types[i])
            return false;
    return strcmp(rule->sql, form->sql) == 0;
}

static pqbi_rule *unlink_rule(pqbi_rule **link)
{
    pqbi_rule *const rule = *link;
    *link = rule->next;
    return rule;
}

pqbi_rule *pqbi_merger_rule(pqbi_merger *merger, const pqbi_form *form, pqbi_dialect dialect)
{
    pqbi_rule **link = &merger->rules;
    pqbi_rule **oldest_unheld = NULL;
    size_t passed = 0;

    for (; *link != NULL && !is_rule_for(*link, form, dialect); link = &(*link)->next) {
        passed++;
        if ((*link)->holders == 1)
            oldest_unheld = link;
    }

    pqbi_rule *const rule = *link != NULL ? unlink_rule(link) : pqbi_rule_new(form, dialect);
    if (rule == NULL)
        return NULL;
    if (passed >= MAX_RULES && oldest_unheld != NULL)
        pqbi_rule_release(unlink_rule(oldest_unheld));
    rule->next = merger->rules;
    merger->rules = rule;
    return rule;
}
