#include "support/port.h"

void (*port_observer)(const json_t *message);

/* A message that its sender is about to drop needs no copy. */
static void port_send(void *self, const json_t *message)
{
    json_t *own = message->refcount == 1 ? json_incref((json_t *)message) : json_deep_copy(message);

    if (port_observer)
        port_observer(message);
    json_array_append_new(((struct port *)self)->peer->inbox, own);
}

static enum arrival port_receive(void *self, json_t **message)
{
    struct port *port = self;

    *message = json_incref(json_array_get(port->inbox, 0));
    if (!*message)
        return port->peer->closed ? LINK_ENDED : NOTHING_YET;
    json_array_remove(port->inbox, 0);
    return ARRIVED;
}

static void port_close(void *self)
{
    ((struct port *)self)->closed = true;
}

struct link port_link(struct port *port)
{
    static const struct link_methods methods = {port_send, port_receive, port_close};

    return (struct link){port, &methods};
}

bool port_has_news(const struct port *port)
{
    return json_array_size(port->inbox) || port->peer->closed;
}

void ports_join(struct port *a, struct port *b)
{
    *a = (struct port){json_array(), b, false};
    *b = (struct port){json_array(), a, false};
}

void ports_free(struct port *a, struct port *b)
{
    json_decref(a->inbox);
    json_decref(b->inbox);
}
