/*
 * A command's words are joined into one text, so that the same rules serve its arguments and the
 * shell scripts or JSON within them. Each rule marks bytes as hidden. A secret is known by the name
 * before it, by its place in a URL, by its issuer's prefix, or as the value of a secret variable.
 * In doubt a rule hides too much.
 */
#include "base/secrets.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

#define MASK "***"
#define WORD_END "\x1f" /* between the joined words */
#define BLANKS " \t\r\n"
#define QUOTES "\"'"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyz" CAPITALS DIGITS
#define NAME_BYTES ALPHANUMERIC "_.-"

enum { RANDOM_LENGTH = 16, SHORTEST_VARIABLE = 8, SHORT_NUMBER = 4, PART_SIZE = 28 };

/* The parts of names. These make a secret wherever they stand, and also end parts: PGPASSWORD. */
static const char *const secret_endings[] = {
    "password",   "passwords",   "passwd",        "passphrase", "secret",      "secrets",  "apikey",
    "accesskey",  "secretkey",   "privatekey",    "authtoken",  "accesstoken", "apitoken", "cookie",
    "credential", "credentials", "authorization", "creds",      "passcode",
};

/* These make one if they come last, unless they follow a word of machine learning. */
static const char last_parts[] =
    " token key pass pw pwd pat auth sig signature jwt bearer dsn sas webhook ";
static const char ordinary_qualifiers[] =
    " eos bos eot pad padding unk sep cls mask start end stop special image img video audio think"
    " per max min num next first last new one two single multi forward backward by text input"
    " output label target prompt response answer question message messages content chosen rejected"
    " column json jsonl sort group cache metric monitor reward split top query loss"
    " sos eod class placeholder initializer trigger ";

/* A name that ends so tells where a secret is kept, or how it is used. */
static const char about_secrets[] = " file path dir name env type stdin py sh ";

/* What issuers put before their tokens. Those of the second list have dashes or dots within. */
static const char *const plain_prefixes[] = {
    "hf_",  "api_org_", "ghp_", "gho_", "ghu_", "ghs_",     "ghr_",     "AKIA",
    "ASIA", "gsk_",     "r8_",  "npm_", "dapi", "sk_live_", "sk_test_",
};
static const char *const dashed_prefixes[] = {
    "sk-",    "github_pat_", "glpat-", "xoxb-", "xoxp-", "xapp-",     "AIza",
    "nvapi-", "pypi-",       "ya29.",  "eyJ",   "xai-",  "wandb_v1_", "dckr_pat_",
};

/* All that follows these in a word is secret. */
static const char *const secret_openings[] = {"hooks.slack.com/", "/api/webhooks/",
                                              "PRIVATE KEY-----"};

struct scan {
    const char *text;
    bool *hidden; /* for each of its bytes */
};

struct span {
    const char *start, *end;
};

static void hide(const struct scan *scan, struct span span)
{
    for (const char *at = span.start; at < span.end; at++)
        scan->hidden[at - scan->text] = *at != *WORD_END;
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static char byte_before(const struct scan *scan, const char *at)
{
    return *(at > scan->text ? at - 1 : WORD_END);
}

static size_t length_of(struct span span)
{
    return (size_t)(span.end - span.start);
}

static bool holds_any(struct span span, const char *set)
{
    for (const char *at = span.start; at < span.end; at++)
        if (is_one_of(*at, set))
            return true;
    return false;
}

static bool is_among(struct span span, const char *list)
{
    char word[PART_SIZE];

    return length_of(span) > 0 && length_of(span) < sizeof word &&
           text_format(word, sizeof word, "%.*s", (int)length_of(span), span.start) &&
           text_is_among(word, list, false);
}

static bool ends_with(struct span span, const char *ending)
{
    return length_of(span) >= strlen(ending) &&
           strncasecmp(span.end - strlen(ending), ending, strlen(ending)) == 0;
}

/* Takes the next run of letters, which a capital after a small letter also ends. */
static bool next_part(struct span *rest, struct span *part)
{
    const char *at = rest->start;

    while (at < rest->end && !isalpha((unsigned char)*at))
        at++;
    if (at == rest->end)
        return false;
    part->start = at++;
    while (at < rest->end && isalpha((unsigned char)*at) &&
           !(isupper((unsigned char)*at) && islower((unsigned char)at[-1])))
        at++;
    rest->start = part->end = at;
    return true;
}

/* What a name says of its value. One that is POSSIBLE is a secret only if it looks random. */
enum secrecy { ORDINARY, POSSIBLE, LIKELY, CERTAIN };

static enum secrecy judge_name(struct span name)
{
    struct span part, last = {name.start, name.start}, before = last;
    enum secrecy secrecy = ORDINARY;

    for (; next_part(&name, &part); before = last, last = part) {
        for (int i = 0; i < COUNT_OF(secret_endings); i++)
            secrecy = ends_with(part, secret_endings[i]) ? CERTAIN : secrecy;
        if (is_among(last, " api access auth hf ") && is_among(part, " key keys token tokens "))
            secrecy = CERTAIN;
        if (secrecy == ORDINARY && (is_among(part, last_parts) || is_among(part, " keys tokens ") ||
                                    ends_with(part, "token") || ends_with(part, "key")))
            secrecy = POSSIBLE;
    }
    if (secrecy == ORDINARY || is_among(last, about_secrets))
        return ORDINARY;
    if (secrecy == POSSIBLE && (is_among(last, last_parts) || ends_with(last, "token")) &&
        !is_among(before, ordinary_qualifiers))
        return LIKELY;
    return secrecy;
}

static bool looks_random(struct span value)
{
    for (const char *at = value.start; at < value.end; at++) {
        struct span run = {at, at + strspn(at, ALPHANUMERIC)};

        if (length_of(run) >= RANDOM_LENGTH && holds_any(run, DIGITS))
            return true;
        at = run.end;
    }
    return false;
}

static bool is_secret(enum secrecy secrecy, struct span value)
{
    bool short_number =
        length_of(value) <= SHORT_NUMBER && strspn(value.start, DIGITS ".") >= length_of(value);

    if (secrecy == ORDINARY || is_among(value, " true false none null "))
        return false;
    return secrecy == CERTAIN || (secrecy == LIKELY && !short_number) || looks_random(value);
}

/* The next `closing` that no backslash escapes, or else the end of the word. */
static const char *find_closing(const char *at, char closing)
{
    for (; *at && *at != *WORD_END && *at != closing; at++)
        at += *at == '\\' && at[1] && at[1] != *WORD_END;
    return at;
}

/* What follows the bracket that closes this one, or else the end of the word. */
static const char *skip_brackets(const char *at)
{
    int depth = 0;

    do {
        depth += is_one_of(*at, "[{") - is_one_of(*at, "]}");
        at++;
    } while (depth > 0 && *at && *at != *WORD_END);
    return at;
}

/* A value as a shell or JSON would delimit it, with any quotes or brackets of its own. */
static const char *find_value_end(const char *start, const char *stops)
{
    const char *at = start;

    if (is_one_of(*at, "[{"))
        return skip_brackets(at);
    if (text_starts_with(at, "\\\"") && strstr(at + 2, "\\\""))
        return strstr(at + 2, "\\\"") + 2;
    while (*at && !is_one_of(*at, WORD_END BLANKS) && !is_one_of(*at, stops)) {
        if (is_one_of(*at, QUOTES) && at > start && (!at[1] || is_one_of(at[1], WORD_END BLANKS)))
            break; /* the quote closes a text that holds the name too */
        if (is_one_of(*at, QUOTES))
            at = find_closing(at + 1, *at);
        else
            at += *at == '\\' && at[1];
        at += *at && *at != *WORD_END;
    }
    return at;
}

/* Whether a word that starts here follows -c or the like, and so is a script. */
static bool is_script(const struct scan *scan, const char *start)
{
    return ends_with((struct span){scan->text, start}, "-c" WORD_END) ||
           ends_with((struct span){scan->text, start}, "-lc" WORD_END);
}

/* A value takes up the rest of a word or a quotation that starts with it, or with its name. */
static struct span find_value(const struct scan *scan, struct span name, const char *start)
{
    char opening = byte_before(scan, name.start);
    bool adjoins = is_one_of(*name.end, "=:");

    if (start[-1] == *WORD_END || (adjoins && opening == *WORD_END && !is_script(scan, name.start)))
        return (struct span){start, start + strcspn(start, WORD_END)};
    if (adjoins && is_one_of(opening, QUOTES) && *start != opening)
        return (struct span){start, find_closing(start, opening)};
    return (struct span){start, find_value_end(start, is_one_of(*name.end, QUOTES) ? ",}" : ";&|")};
}

/* Where the value of a name starts, in NAME=value, "name": value or --name value; or NULL. */
static const char *find_value_start(struct span name)
{
    const char *at = name.end + strspn(name.end, "\\" QUOTES);
    const char *sign = at + strspn(at, " ");

    if (*at == '=')
        return at + 1;
    if (is_one_of(*sign, "=:"))
        return sign + 1 + strspn(sign + 1, BLANKS);
    if (*name.start != '-' && !holds_any(name, "_") && !is_among(name, " bearer password "))
        return NULL;

    const char *next = at + strspn(at, WORD_END BLANKS ",");
    while (text_starts_with(next, "\\\n"))
        next += 2 + strspn(next + 2, BLANKS);
    return next > at && !text_starts_with(next, "--") ? next : NULL;
}

/* An option may take several, as vLLM's --api-key does. */
static void hide_further_values(const struct scan *scan, struct span value)
{
    while (is_one_of(*value.end, WORD_END " ")) {
        value.start = value.end + 1;
        value.end = value.start + strspn(value.start, NAME_BYTES);
        if (*value.start == '-' || !looks_random(value))
            return;
        hide(scan, value);
    }
}

static void hide_named_value(const struct scan *scan, struct span name)
{
    enum secrecy secrecy = judge_name(name);
    bool is_user = is_among(name, " -u --user --proxy-user ");
    const char *start = secrecy != ORDINARY || is_user ? find_value_start(name) : NULL;

    if (!start || (*name.end != '=' && byte_before(scan, name.start) == '/'))
        return;

    struct span value = find_value(scan, name, start);
    struct span scheme = {start + (*start == '"'), start + strspn(start, "\"" ALPHANUMERIC)};
    const char *colon = memchr(start, ':', length_of(value));
    if (*scheme.end == ' ' && is_among(scheme, " bearer basic token ") && value.end <= scheme.end)
        value.end = find_value_end(scheme.end + 1, ";&|");
    if (is_user && colon && strspn(start, DIGITS ":") < length_of(value))
        hide(scan, (struct span){colon + 1, value.end});
    if (!is_secret(secrecy, value))
        return;
    if (*name.start == '-')
        hide_further_values(scan, value);
    if (length_of(value) > 2 && is_one_of(*start, QUOTES) && value.end[-1] == *start)
        value = (struct span){start + 1, value.end - 1};
    hide(scan, value);
}

/* `wandb login KEY`, `docker login -p PASSWORD` and `sshpass -p PASSWORD` give theirs no name. */
static void hide_arguments(const struct scan *scan, struct span name)
{
    const char *at = name.end;

    if (!is_among(name, " login sshpass "))
        return;
    while (is_one_of(*at, WORD_END " \t")) {
        const char *start = at + strspn(at, WORD_END " \t");

        at = start[-1] == *WORD_END ? start + strcspn(start, WORD_END)
                                    : find_value_end(start, ";&|");
        if (*start != '-' || text_starts_with(start, "-p"))
            hide(scan, (struct span){start + (*start == '-' ? 2 : 0), at});
        if (*start != '-' && is_among(name, " sshpass "))
            return;
    }
}

/* user:password@host, with or without a scheme. A colon that a port follows starts no password. */
static void hide_user(const struct scan *scan, struct span name)
{
    bool in_url = text_starts_with(name.end, "://");
    const char *start = name.end + (in_url ? 3 : 1);

    if (*name.end != ':')
        return;

    size_t length = strcspn(start, WORD_END BLANKS QUOTES), host = strcspn(start, "/");
    const char *colon = memchr(start, ':', length < host ? length : host);
    bool has_password = in_url && colon && colon[1 + strspn(colon + 1, DIGITS)] != '/';
    const char *sign = memrchr(start, '@', has_password || length < host ? length : host);
    if (sign && !text_starts_with(sign, "@sha256:"))
        hide(scan, (struct span){start, sign});
}

static void hide_issued_token(const struct scan *scan, const char *at)
{
    for (int i = 0; i < COUNT_OF(plain_prefixes); i++)
        if (text_starts_with(at, plain_prefixes[i])) {
            const char *start = at + strlen(plain_prefixes[i]);

            if (strspn(start, ALPHANUMERIC) >= RANDOM_LENGTH)
                hide(scan, (struct span){at, start + strspn(start, ALPHANUMERIC)});
        }
    for (int i = 0; i < COUNT_OF(dashed_prefixes); i++)
        if (text_starts_with(at, dashed_prefixes[i])) {
            const char *start = at + strlen(dashed_prefixes[i]);
            struct span rest = {start, start + strspn(start, NAME_BYTES)};

            if (length_of(rest) >= RANDOM_LENGTH &&
                (holds_any(rest, DIGITS CAPITALS) || !holds_any(rest, "-_")))
                hide(scan, (struct span){at, rest.end});
        }
}

/* This finds `train.py -k $WANDB_API_KEY`, where the shell has left no trace of the name. */
static void hide_variables(const struct scan *scan)
{
    for (char **variable = environ; *variable; variable++) {
        struct span name = {*variable, strchrnul(*variable, '=')};
        const char *value = name.end + (*name.end == '=');
        size_t length = strlen(value);

        if (length < SHORTEST_VARIABLE || *value == '/' || judge_name(name) < LIKELY)
            continue;
        for (const char *at = scan->text; (at = strstr(at, value)); at += length)
            hide(scan, (struct span){at, at + length});
    }
}

static void find_secrets(const struct scan *scan)
{
    for (const char *at = scan->text; *at; at++) {
        char before = byte_before(scan, at);

        if (!is_one_of(before, ALPHANUMERIC))
            hide_issued_token(scan, at);
        for (int i = 0; i < COUNT_OF(secret_openings); i++)
            if (ends_with((struct span){scan->text, at}, secret_openings[i]))
                hide(scan, (struct span){at, at + strcspn(at, WORD_END QUOTES)});
        if (is_one_of(before, NAME_BYTES) || !is_one_of(*at, NAME_BYTES))
            continue;

        struct span name = {at, at + strspn(at, NAME_BYTES)};
        hide_named_value(scan, name);
        hide_arguments(scan, name);
        hide_user(scan, name);
    }
    hide_variables(scan);
}

char **secrets_hide_in_command(char *const *command, struct arena *arena)
{
    SCRATCH(scratch);
    size_t count = 0, size = 1;

    for (; command[count]; count++)
        size += strlen(command[count]) + 1;

    char *text = NEW(&scratch, char, size), *end = text;
    const struct scan scan = {text, NEW(&scratch, bool, size)};
    char **shown = NEW(arena, char *, count + 1), *out = NEW(arena, char, size *strlen(MASK));
    if (!text || !scan.hidden || !shown || !out)
        return NULL;
    for (size_t word = 0; word < count; word++)
        end = stpcpy(stpcpy(end, command[word]), WORD_END);
    find_secrets(&scan);

    const bool *hidden = scan.hidden;
    for (size_t word = 0; word < count; word++, hidden++, out++) {
        shown[word] = out;
        for (const char *at = command[word]; *at; at++, hidden++)
            if (!*hidden)
                *out++ = *at;
            else if (at == command[word] || !hidden[-1])
                out = stpcpy(out, MASK);
    }
    return shown;
}

struct shown_text secrets_hide(const char *word)
{
    SCRATCH(scratch);
    char **command = secrets_hide_in_command((char *[]){(char *)word, NULL}, &scratch);
    struct shown_text shown;

    TEXT_COPY(shown.text, command ? *command : MASK);
    return shown;
}

struct shown_text secrets_hide_in_value(const char *name, const char *value)
{
    enum secrecy secrecy = judge_name((struct span){name, name + strlen(name)});

    return *value && is_secret(secrecy, (struct span){value, value + strlen(value)})
               ? (struct shown_text){MASK}
               : secrets_hide(value);
}
