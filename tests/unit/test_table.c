#include "support/support.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

#include "base/random.h"
#include "plan/files/op_columns.h"
#include "tables/source.h"

static const struct column columns[] = {
    COLUMN_STAGE, COLUMN_INSTRUCTION, COLUMN_FREQUENCY, COLUMN_TIME, COLUMN_VERSION,
};

#define HEADER "stage,instruction,frequency,time\n"
#define CLEAN HEADER "0,forward,1410,0.0502\n1,backward_input,990,1.125\n"

static void assert_reads_as_clean(struct path path)
{
    static const double expected[2][4] = {{0, FORWARD, 1410, 0.0502},
                                          {1, BACKWARD_INPUT, 990, 1.125}};
    SCRATCH(arena);
    struct table table;
    struct error error;

    assert_ok(table_read(path.text, columns, COUNT_OF(columns), &arena, &table, &error), &error);
    assert_int_equal(table.rows, 2);
    for (int row = 0; row < 2; row++) {
        for (int column = 0; column < 4; column++)
            assert_near(table_value(&table, row, column), expected[row][column], 0);
        assert_true(isnan(table_value(&table, row, 4)));
    }
}

TEST(tables_as_people_save_them_read_like_a_clean_one)
{
    static const char *const forms[] = {
        CLEAN,
        HEADER "0,forward,1410,0.0502\n1,backward_input,990,1.125",
        "stage;instruction;frequency;time\n0;forward;1410;0,0502\n1;backward_input;990;1,125\n",
        "sep=;\nstage;instruction;frequency;time\n0;forward;1.410;0,0502\n1;backward_input;990;1,"
        "125\n",
        "stage\tinstruction\tfrequency\ttime\n0\tforward\t1410\t0.0502\n1\tbackward_input\t990\t1."
        "125\n",
        "stage  instruction  frequency time\n 0  forward 1410  0.0502 \n1 backward_input 990 "
        "1.125\n",
        "\ufeffstage,instruction,frequency,time\r\n0,forward,1410,0.0502\r\n1,backward_input,990,1."
        "125\r\n",
        "stage,instruction,frequency,time\r0,forward,1410,0.0502\r1,backward_input,990,1.125\r",
        "TIME,Frequency,Stage,INSTRUCTION\n0.0502,1410,0,Forward\n1.125,990,1,Backward Input\n",
        "stage,instruction,frequency (GHz),time "
        "[ms]\n0,forward,1.41,50.2\n1,backward_input,0.99,1125\n",
        "stage,pass,core_mhz,time_us\n0,forward,1410,50200\n1,backward_input,990,1.125e6\n",
        HEADER ",,MHz,ms\n0,forward,1410,50.2\n1,backward_input,990,1125\n",
        HEADER "0,forward,1410 MHz,50.2ms\n1,backward_input,0.99\u00a0GHz,1.125 s\n",
        "My runs, March\n\n# note\n" HEADER
        "\n0,forward,1410,0.0502\n,,,\n# more\n1,backward_input,990,1.125\n\n",
        "# " CLEAN,
        "time by stage instruction and frequency\n# time,stage,instruction,frequency\n\n" CLEAN,
        "stage instruction frequency time (ms)\n0 forward 1410 50.2\n1 backward_input 990 1125\n",
        "#stage instruction frequency time\n#- - MHz ms\n0 forward 1410 50.2\n1 backward_input 990 "
        "1125\n",
        HEADER "0,forward,1410,0.0502\n\ufeff" HEADER "1,backward_input,990,1.125\n",
        "\"stage\",\"instruction\",\"frequency\",\"time\"\n\"0\",\"forward\",\"1,410\",\"0.0502\"\n"
        "\"1\",\"backward_input\",\"990\",\"1.125\"\n",
        ",stage,note,instruction,frequency,time,\n7,0.0,\"a, \"\"b\"\"\nc\",forward,1 410,0.0502,\n"
        "8, 1 ,, backward_input , 990 , 1.125 ,\n",
        "| stage | instruction | frequency | time |\n|---|---|---|---|\n| 0 | forward | 1410 | "
        "0.0502 |\n"
        "| 1 | backward_input | 990 | 1.125 |\n",
    };

    for (int i = 0; i < COUNT_OF(forms); i++) {
        set_case("%s", forms[i]);
        assert_reads_as_clean(scratch_text("t.csv", forms[i]));
    }
}

TEST(utf16_reads_like_utf8)
{
    char little[2 * sizeof CLEAN] = "\xff\xfe", big[2 * sizeof CLEAN] = "\xfe\xff";

    for (size_t i = 0; i < strlen(CLEAN); i++)
        little[2 + 2 * i] = big[3 + 2 * i] = CLEAN[i];
    assert_reads_as_clean(scratch_file("t.csv", little, sizeof little));
    assert_reads_as_clean(scratch_file("t.csv", big, sizeof big));
}

TEST(a_character_of_utf16_may_lie_across_two_pieces_of_the_file)
{
    SCRATCH(arena);
    size_t units = STREAM_LINE_MAX / 2 + 1;
    uint16_t *wide = NEW(&arena, uint16_t, units);
    struct error error;
    char *text;

    for (size_t i = 0; i < units; i++)
        wide[i] = i ? '\n' : 0xfeff;
    wide[units - 2] = 0xd83d;
    wide[units - 1] = 0xde80;
    assert_ok(source_read(scratch_file("t.csv", wide, 2 * units).text, &arena, &text, &error),
              &error);
    assert_string_equal(text + units - 3, "\U0001f680");
}

static void assert_refused(struct path path, const char *message)
{
    SCRATCH(arena);
    struct table table;
    struct error error;

    assert_false(table_read(path.text, columns, COUNT_OF(columns), &arena, &table, &error) &&
                 table_check_version(&table, 4, 1, &error));
    assert_true(error.bad_input);
    assert_contains(error.text, message);
}

TEST(gzip_is_known_by_content_and_must_be_whole)
{
    struct path path = scratch_path("t.csv");
    gzFile compressed = gzopen(path.text, "wb");
    char bytes[256];

    gzputs(compressed, CLEAN);
    gzclose(compressed);
    assert_reads_as_clean(path);

    FILE *file = fopen(path.text, "rb");
    require(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    assert_refused(scratch_file("t.csv", bytes, size - 6), "t.csv: the gzip data is damaged");
}

TEST(what_is_wrong_is_refused_with_file_line_value_and_form)
{
    static const char *const cases[][2] = {
        {HEADER "\n0,forward,14l0,0.05\n",
         "t.csv:3: frequency \"14l0\" is not a number (write 1410 or 1410 MHz)"},
        {HEADER "0,forward,1410,5 W\n",
         "t.csv:2: time \"5 W\" is not a number with a unit that fits (write 0.05"},
        {HEADER "0,sideways,1410,0.05\n",
         "t.csv:2: instruction \"sideways\" is not known (write forward, backward,"},
        {HEADER "0,forward,1410,-0.05\n", "t.csv:2: time \"-0.05\" is negative"},
        {HEADER "0,forward,1410,0\n", "t.csv:2: time \"0\" must be above zero"},
        {HEADER "0,forward,1410,nan\n", "t.csv:2: time \"nan\" is not a number"},
        {HEADER "0,forward,1410,1e999\n", "t.csv:2: time \"1e999\" is too large"},
        {HEADER "0.5,forward,1410,1\n", "t.csv:2: stage \"0.5\" is not a whole number"},
        {HEADER "#REF!,forward,1410,1\n", "t.csv:2: stage \"#REF!\" is not a number"},
        {HEADER "0,forward,1410\n", "t.csv:2: time is missing"},
        {HEADER "0,forward,1410,0,05\n", "t.csv:2: \"05\" lies beyond the header's 4 columns"},
        {HEADER "0,\"forward,1410,1\n", "t.csv:2: a quote opens here and never closes"},
        {HEADER "0,forward,1410,\x1b[2J\n", "time \"?[2J\""},
        {"stage;instruction;frequency;time\n0;forward;1410;1,125\n",
         "t.csv:2: time \"1,125\" is ambiguous"},
        {"stage;instruction;frequency;time\n0;forward;1410;0.5\n0;forward;1410;0,5\n0;forward;990;"
         "1.125\n",
         "t.csv:4: time \"1.125\" is ambiguous"},
        {CLEAN "stage,instruction,frequency,time (ms)\n",
         "t.csv:4: stage \"stage\" is not a number"},
        {"title\nstage,instruction,time\n0,forward,1\n",
         "t.csv:2: there is no frequency column (the header should be "
         "stage,instruction,frequency,time)"},
        {"stage,instruction,frequency,time,Time\n", "t.csv:1: both \"time\" and \"Time\" could be"},
        {"stage,instruction,frequency,time (W)\n",
         "t.csv:1: the heading \"time (W)\" has a unit that does not fit"},
        {"stage,instruction,frequency,time,version\n0,forward,1410,1,2\n",
         "t.csv:2: version 2 comes from a later"},
        {"stage instruction frequency time ms\n0 forward 1410 50\n",
         "t.csv:2: 4 values stand under 5 headings"},
        {"stage;instruction;frequency;time\n0;forward;1410;0.5\n0;forward;990;1,125\n",
         "t.csv:3: time \"1,125\" is ambiguous"},
        {HEADER, "t.csv: there are no rows"},
        {"", "t.csv:1: there is no header"},
        {"PK\3\4", "t.csv: is a workbook"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(scratch_text("t.csv", cases[i][0]), cases[i][1]);
    assert_refused(scratch_path("absent.csv"), "absent.csv: No such file");
    assert_refused(scratch_path(""), "Is a directory");
}

TEST(a_damaged_table_is_read_or_refused_and_never_gives_nonsense)
{
    static const char noise[] = "\"\n\r\t ,;.#-e0\xc2\xa0\xff\0(";
    int refusals = 0;

    for (int seed = 0; seed < 2000; seed++) {
        SCRATCH(arena);
        struct random random = random_stream(1, (uint64_t)seed);
        char text[] = CLEAN;
        struct table table;
        struct error error;

        set_case("seed %d", seed);
        for (int i = 0; i <= seed % 4; i++) {
            size_t at = random_bits(&random) % sizeof text;
            text[at] = noise[random_bits(&random) % sizeof noise];
        }
        struct path path = scratch_file("t.csv", text, sizeof text - 1);
        if (!table_read(path.text, columns, COUNT_OF(columns), &arena, &table, &error)) {
            assert_contains(error.text, "t.csv");
            refusals++;
            continue;
        }
        for (int row = 0; row < table.rows; row++)
            assert_between(table_value(&table, row, 3), 1e-300, 1e15);
    }
    assert_in_range(refusals, 1000, 1990);
}

TEST(options_take_units)
{
    static const struct {
        const char *text;
        enum dimension dimension;
        double value; /* NAN if refused */
    } cases[] = {
        {"4.5ms", SECONDS, 0.0045}, {"2 min", SECONDS, 120},
        {"2.3kW", WATTS, 2300},     {"5mW", WATTS, 0.005},
        {"1kW/s", RAMP, 1000},      {"60 kW/min", RAMP, 1000},
        {"2MW/s", RAMP, 2e6},       {"30W/min", RAMP, 0.5},
        {"1000", RAMP, NAN},        {"1kW", RAMP, NAN},
        {"1kW/h", RAMP, NAN},       {"1mW/s", RAMP, NAN},
        {"-1kW/s", RAMP, NAN},      {"1kW/s", WATTS, NAN},
        {"5MW", WATTS, 5e6},        {"5mw", WATTS, NAN},
        {"0.5%", SHARE, 0.005},     {"0,5 %", SHARE, 0.005},
        {"0.5", SHARE, NAN},        {"0", SHARE, 0},
        {"1.250", SECONDS, 1.25},   {"1,250", WATTS, NAN},
        {"1,250.5", WATTS, 1250.5}, {"1,25,0", WATTS, NAN},
        {"", WATTS, NAN},           {"0x10", WHOLE, NAN},
        {"1,410", MEGAHERTZ, 1410},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        double value;

        set_case("%s", cases[i].text);
        bool ok = quantity_parse(cases[i].text, cases[i].dimension, &value, &error);
        assert_int_equal(ok, !isnan(cases[i].value));
        if (ok)
            assert_near(value, cases[i].value, 0);
    }
}

RUN_TESTS(T(tables_as_people_save_them_read_like_a_clean_one), T(utf16_reads_like_utf8),
          T(a_character_of_utf16_may_lie_across_two_pieces_of_the_file),
          T(gzip_is_known_by_content_and_must_be_whole),
          T(what_is_wrong_is_refused_with_file_line_value_and_form),
          T(a_damaged_table_is_read_or_refused_and_never_gives_nonsense), T(options_take_units))
