/* A connection that carries JSON messages and never blocks. Tests supply their own. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum arrival { ARRIVED, NOTHING_YET, LINK_ENDED };

struct link {
    void *self; /* NULL for no connection */
    const struct link_methods *methods;
};

struct link_methods {
    void (*send)(void *self, const json_t *message); /* a failure shows as the link's end */
    enum arrival (*receive)(void *self, json_t **message);
    void (*close)(void *self);
};

/* Takes ownership of `message`, which may be NULL. */
static inline void link_send(const struct link *link, json_t *message)
{
    if (link->self && message)
        link->methods->send(link->self, message);
    json_decref(message);
}

static inline enum arrival link_receive(const struct link *link, json_t **message)
{
    return link->self ? link->methods->receive(link->self, message) : NOTHING_YET;
}

static inline void link_close(struct link *link)
{
    if (link->self)
        link->methods->close(link->self);
    link->self = NULL;
}
