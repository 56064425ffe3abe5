#include <stdlib.h>

#include "base/secrets.h"
#include "base/text.h"
#include "support/support.h"

enum { WORDS_MAX = 16 };

/* Words have "¦" between them here, so that one may hold blanks. */
static void check(const char *command, const char *expected)
{
    SCRATCH(arena);
    char *words[WORDS_MAX] = {CLONE(&arena, command, strlen(command) + 1)}, joined[1024] = "";

    for (char **word = words, *bar; (bar = strstr(*word, "¦")); *++word = bar + strlen("¦"))
        *bar = '\0';
    for (char **word = secrets_hide_in_command(words, &arena); *word; word++)
        TEXT_APPEND(joined, "%s%s", *word, word[1] ? "¦" : "");
    set_case("%s", command);
    assert_string_equal(joined, expected);
}

TEST(a_name_marks_its_value)
{
    static const char *const cases[][2] = {
        {"env¦WANDB_API_KEY=x1¦PGPASSWORD=a b;c¦train",
         "env¦WANDB_API_KEY=***¦PGPASSWORD=***¦train"},
        {"--hf_token=x1¦--password¦a b¦-apiKey¦x¦-n¦2",
         "--hf_token=***¦--password¦***¦-apiKey¦***¦-n¦2"},
        {"--token¦x¦--key¦x¦--db-pass=x¦HF_TOKEN_2=x",
         "--token¦***¦--key¦***¦--db-pass=***¦HF_TOKEN_2=***"},
        {"+logger.wandb.api_key=x¦data.token=x¦lr=1",
         "+logger.wandb.api_key=***¦data.token=***¦lr=1"},
        {"--env=AWS_SECRET_ACCESS_KEY=a/b+c", "--env=AWS_SECRET_ACCESS_KEY=***"},
        {"--export=ALL,HF_TOKEN=x", "--export=ALL,HF_TOKEN=***"},
        {"--token_read¦a1b2c3d4e5f6a7b8c9", "--token_read¦***"},
        {"--api-key¦x¦a1b2c3d4e5f6a7b8c9¦train.py", "--api-key¦***¦***¦train.py"},
        {"wandb¦login¦--relogin¦x1", "wandb¦login¦--relogin¦***"},
        {"sshpass¦-p¦x¦ssh¦node", "sshpass¦-p¦***¦ssh¦node"},
        {"curl¦-u¦me:x¦-H¦Authorization: Bearer x¦-s", "curl¦-u¦me:***¦-H¦Authorization: ***¦-s"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++)
        check(cases[i][0], cases[i][1]);
}

TEST(scripts_and_json_keep_all_but_their_secrets)
{
    static const char *const cases[][2] = {
        {"sh¦-c¦HF_TOKEN=x train --password 'a b' --lr 1",
         "sh¦-c¦HF_TOKEN=*** train --password '***' --lr 1"},
        {"export SECRET=\"a\\\"b c\"; train", "export SECRET=\"***\"; train"},
        {"a --password p\\ q --token \\\n x -n 1", "a --password *** --token \\\n *** -n 1"},
        {"wandb login x1 && train a", "wandb login *** && train a"},
        {"curl -H 'Authorization: Basic x' -o f", "curl -H 'Authorization: ***' -o f"},
        {"curl -H Authorization:Bearer x -o f", "curl -H Authorization:*** -o f"},
        {"{\"api_key\": \"a, b\", \"lr\": 1}", "{\"api_key\": \"***\", \"lr\": 1}"},
        {"{'token':x,'secrets':['a','b'],'lr':1}", "{'token':***,'secrets':***,'lr':1}"},
        {"a \"{\\\"password\\\": \\\"a b\\\"}\" c", "a \"{\\\"password\\\": ***}\" c"},
        {"[\"--token\", \"x\", \"-n\"]", "[\"--token\", \"***\", \"-n\"]"},
        {"--password¦'", "--password¦***"},
        {"a token='open¦b", "a token=***¦b"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++)
        check(cases[i][0], cases[i][1]);
}

TEST(addresses_and_issued_tokens_need_no_name)
{
    static const char *const cases[][2] = {
        {"--db¦postgres://me:p@ss@host:5432/runs", "--db¦postgres://***@host:5432/runs"},
        {"s3://id:a/b@bucket/x¦me:pw@host", "s3://***@bucket/x¦me:***@host"},
        {"https://h/d?token=x&v=2&X-Amz-Signature=y",
         "https://h/d?token=***&v=2&X-Amz-Signature=***"},
        {"a 'https://h/d?sv=1&sig=x%2F' -o 'f'", "a 'https://h/d?sv=1&sig=***' -o 'f'"},
        {"hf_madeupmadeupmadeup¦-k=sk-proj-made-up_MADEUP1", "***¦-k=***"},
        {"a ghp_madeupmadeupmadeup,AKIAMADEUPMADEUPMADE", "a ***,***"},
        {"-k¦from-the-variable", "-k¦***"},
    };

    setenv("MADE_UP_TOKEN", "from-the-variable", 1);
    for (int i = 0; i < COUNT_OF(cases); i++)
        check(cases[i][0], cases[i][1]);
}

TEST(ordinary_options_stay_readable)
{
    static const char *const cases[] = {
        "--max_tokens¦512¦--tokenizer¦gpt2¦--eos_token¦</s>¦--key_dim¦64¦--pad_token_id=0",
        "--use_auth_token¦--lr¦1¦--hf_token=True¦--token_file¦t.txt¦data.prompt_key=prompt",
        "TOKENIZERS_PARALLELISM=0¦HF_HOME=/hf_cache¦--json-keys¦text¦--num_key_value_heads¦8",
        "python¦-u¦make_token.py¦in¦--revision¦0123456789abcdef0123456789abcdef01234567",
        "docker¦-u¦1000:1000¦-v¦/a/token:/b¦image:tag@sha256:ab¦http://host:80/a@b",
        "--run¦sk-learn-baseline-model¦task-2024-01-01-baseline¦¦tokens=local",
    };

    for (int i = 0; i < COUNT_OF(cases); i++)
        check(cases[i], cases[i]);
    assert_string_equal(secrets_hide_in_value("tokens", "local").text, "local");
    assert_string_equal(secrets_hide_in_value("hf_token", "x").text, "***");
}

RUN_TESTS(T(a_name_marks_its_value), T(scripts_and_json_keep_all_but_their_secrets),
          T(addresses_and_issued_tokens_need_no_name), T(ordinary_options_stay_readable))
