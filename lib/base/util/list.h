/* A ring of links inside their owners. One link of the ring is its head and has no owner. */
#ifndef PQBI_UTIL_LIST_H
#define PQBI_UTIL_LIST_H

#include <stdbool.h>
#include <stddef.h>

/* All zeroes is a link that is in no ring. */
typedef struct pqbi_list {
    struct pqbi_list *previous;
    struct pqbi_list *next;
} pqbi_list;

#define PQBI_CONTAINER(link, type, member) ((type *)(void *)((char *)(link)-offsetof(type, member)))

static inline void pqbi_list_init(pqbi_list *head)
{
    head->previous = head;
    head->next = head;
}

static inline bool pqbi_list_is_empty(const pqbi_list *head)
{
    return head->next == head;
}

static inline void pqbi_list_insert_after(pqbi_list *place, pqbi_list *link)
{
    link->previous = place;
    link->next = place->next;
    place->next->previous = link;
    place->next = link;
}

static inline void pqbi_list_remove(pqbi_list *link)
{
    if (link->next == NULL)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (pqbi_list){NULL, NULL};
}

#endif
