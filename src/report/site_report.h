/* The reports of `fleet status` and of `status`, from JSON that another process has sent. */
#pragma once

#include "report/document.h"

/* A live site, as its coordinator sees it. */
void describe_site(struct document *document, const json_t *site);

/* One node's GPUs, as its daemon sees them. */
void describe_node(struct document *document, const json_t *status);
