#include "harness/cases/case_file.h"

#include "harness/core/errors.h"
#include "harness/core/text.h"
#include "tests/support/expectations.h"

namespace ksweep::testing {
namespace {

using ::testing::HasSubstr;
using namespace std::string_literals;

CaseFile parse(const std::string& bytes, const std::vector<std::string>& given = {}) {
  const ScenarioInfo scenario{.axes = {size_axis("m", {1}),
                                       size_axis("out_rows", {1}),
                                       size_axis("threads", {1}),
                                       dtype_axis(),
                                       {.name = "scale", .optional = true}}};
  return parse_case_file(bytes, "c.csv", scenario, given);
}

std::string read(const std::string& bytes) {
  const Draws draws = parse(bytes).draws;
  std::string text = join(draws.columns, "|");
  for (const auto& row : draws.rows) text += " / " + join(to_texts(row), "|");
  return text;
}

TEST(CaseFile, ReadsOneTableHoweverItWasSaved) {
  for (const std::string& bytes :
       {"m,out_rows\n1,20\n3,40\n"s,
        "\xEF\xBB\xBFm,out_rows\r\n1,20\r\n3,40"s,
        "m;out_rows\r1;20\r3;40\r"s,
        "M\tOut Rows\n1\t20\n3\t40\n"s,
        " m ,  out_rows\n\n 1 , 20\n,\n3,40,,\n\n"s,
        "m   out_rows\n 1 20\n 3\t40\n"s,
        "\"m\",\"out_rows\"\n\"1\",\"20.0\"\n\"3\",\"40\"\n"s,
        "Shapes for m, out_rows\n\nm,out_rows\n1,20\n# a note\nm,out_rows\n3,40\n"s,
        "```csv\nm,out_rows\n1,20\n3,40\n```\n"s,
        "sep=;\nm;out_rows\n1;20\n3;40\n"s,
        ",m,out_rows\n0,1,20\n1,3,40\n"s,
        "| m | out_rows |\n|---|--:|\n| 1 | 20 |\n| 3 | 40 |\n"s,
        "# m,out_rows\n1,20\n3,40\n"s,
        "# Shapes of m\n# m out_rows\n1.000000000000000000e+00 2.000000000000000000e+01\n3 40\n"s,
        "# m, out_rows, dtype\nm,out_rows\n1,20\n3,40\n"s,
        "   m  out_rows\n0  1      20.0\n1  3      40.0\n"s,
        "{\"m\": 1, \"out_rows\": 20}\n\n{\"out_rows\": 40.0, \"m\": \"3\"}\n"s,
        R"([{"m": 1, "out_rows": 20}, {"m": 3, "out_rows": 40}])"s,
        "[\n  {\n    \"m\": 1,\n    \"out_rows\": 20\n  },\n  {\"m\": 3, \"out_rows\": 40}\n]\n"s,
        "m,out_rows\n1,\xC2\xA0"
        "20\n3,40\n"s}) {
    EXPECT_EQ(read(bytes), "m|out_rows / 1|20 / 3|40") << bytes;
  }
}

TEST(CaseFile, KeepsLabelsInAnyEncoding) {
  EXPECT_EQ(read("Name,m,dtype\n\"a, \"\"b\"\"\",1,Float64\n"),
            "name|m|dtype / a, \"b\"|1|float64");
  EXPECT_EQ(read("name,m\ncaf\xE9,1\n"), "name|m / café|1");
  EXPECT_EQ(read("\xFF\xFEm\0\t\0x\0\n\0"
                 "7\0\t\0\xE9\0"s),
            "m|x / 7|é");
  EXPECT_EQ(read("name,m\n5 µs,1\n64×64,2\n"), "name|m / 5 µs|1 / 64×64|2");
  EXPECT_EQ(read("name,m\n\xD8,1\na\xF1o,2\n"), "name|m / Ø|1 / año|2");
  EXPECT_EQ(read("name,m\n# " + std::string(1 << 21, 'x') + "\n\xE5,1\n"), "name|m / å|1");
  EXPECT_EQ(read("name,m\n\"two\nlines\",1\n5\" disk,2\n\"open,3\n\"b\",4\n"),
            "name|m / two\nlines|1 / 5\" disk|2 / \"open|3 / b|4");
  EXPECT_EQ(read("layer,m,out_rows\n12,1,2\n"), "layer|m|out_rows / 12|1|2");
}

TEST(CaseFile, ReadsDtypesAndLabelsAsPeopleNameThem) {
  EXPECT_EQ(read("m,dtype\n1,torch.float64\n2,FP32\n3,double\n"),
            "m|dtype / 1|float64 / 2|float32 / 3|float64");
  EXPECT_EQ(read("case,m,Method\nqkv,1,x\n"), "label_case|m|label_method / qkv|1|x");
  EXPECT_EQ(read("name,m\n\"# heads\",1\n"), "name|m / # heads|1");
  EXPECT_EQ(read("# m out_rows\n7 1 2\n"), "#|m|out_rows / 7|1|2");
  EXPECT_EQ(
      read("       m  out_rows\nlayer             \nqkv    1        20\n\n[1 rows x 2 columns]\n"),
      "layer|m|out_rows / qkv|1|20");
  // Split at single spaces, this header would be as wide as its row, and one column off.
  EXPECT_EQ(read("   m  out_rows  ours (ms)\n5  1        20      0.012\n"),
            "m|out_rows|ours (ms) / 1|20|0.012");
}

TEST(CaseFile, WarnsOfWhatMayHaveBeenMeantOtherwise) {
  const std::map<std::string, std::string> doubts{
      {"m,out_rows,bias,name,heads\n1,2,True,a,8\n",
       "c.csv:1: these columns are not axes, and only label the cases: bias, heads"},
      {"m,out_rows,precision\n1,2,fp32\n", "only label the cases: precision"},
      {"name,m\n# heads,1\nb,2\n", "c.csv:2: this row starts with '# '"},
      {"m,calls\n1,2\n2,many\n", "c.csv:3: calls is 'many', so that column is only a label"}};
  for (const auto& [bytes, warning] : doubts)
    EXPECT_THAT(parse(bytes).warnings, ::testing::ElementsAre(HasSubstr(warning)));
  EXPECT_THAT(parse("name,m,calls\n# a note\nqkv,1,12\n").warnings, ::testing::IsEmpty());
  EXPECT_EQ(parse("m,layer\n1,12\n", {"out_rows"}).draws.columns.size(), 2);
}

TEST(CaseFile, IsWeightedByItsCalls) {
  const Draws draws = parse("m,Calls\n1,12\n2,0.5\n").draws;
  EXPECT_TRUE(draws.weighted);
  EXPECT_EQ(draws.rows, (std::vector<std::vector<Value>>{{1, 12}, {2, 0.5}}));
  EXPECT_EQ(parse("m,calls\n1,0.125\n").draws.rows, (std::vector<std::vector<Value>>{{1, 0.125}}));
  EXPECT_FALSE(parse("m,calls\n1,12\n2,\n").draws.weighted);
}

TEST(CaseFile, NamesTheLineAndTheCauseOfADoubt) {
  const std::map<std::string, std::string> faults{
      {"m,out_rows\n1,2\n\n1,024,5\n", "c.csv:4: this row has 3 cells"},
      {"m;out_rows\n1.024;5\n", "c.csv:2: m is '1.024', whose separator"},
      {"m;out_rows\n1.000;5\n", "whose separator"},
      {"m;calls\n1;1.200\n2;12\n", "c.csv:2: calls is '1.200', whose separator"},
      {"[{\"m\": 1},", "is not a JSON array of objects"},
      {"m;scale\n1;0,5\n", "c.csv:2: scale is '0,5'"},
      {"m,out_rows\n1\n", "c.csv:2: out_rows is empty"},
      {"m,out_rows\n1,2\nTotal,2\n", "c.csv:3: axis m: 'Total' is not a size"},
      {"m,outrows\n1,2\n", "c.csv:1: unknown column 'outrows'; did you mean 'out_rows'?"},
      {"m,M\n1,2\n", "has m twice"},
      {"name,m\na,1\nTotal,1\n", "c.csv:3: the last row is labelled 'Total'"},
      {"m,out_rows\n1.28E+03,2\n", "may have rounded"},
      {"5,6\nm,out_rows\n1,2\n", "c.csv:1: this row of numbers is above the header"},
      {"m,dtype\n1,half\n", "c.csv:2: unknown dtype"},
      {"m,out_rows,precision\n1,2,fp64\n", "column 'precision' looks like the axis dtype"},
      {"m,out_rows,num_threads\n1,2,4\n", "column 'num_threads' looks like the axis threads"},
      {"B,m,out_rows\n16,1,2\n", "column 'B' looks like a batch size"},
      {"m,cols\n1,2\n3,\n", "unknown column 'cols'"},
      {"name,m\na,1\n\",2\n\",3\n", "c.csv:3: a quote here joins this row to the next"},
      {"qkv,5\nname,m\na,1\n", "c.csv:1: this row of numbers is above the header"},
      {"{\"m\": 1}\n{\"m\": \n", "c.csv:2: '{\"m\":' is not a JSON object"},
      {"{\"m\": 1}\n{}\n", "c.csv:2: m is empty"},
      {"      m\n0     1\n..  ...\n\n[99 rows x 1 columns]", "that pandas cut short"},
      {"1,2\n3,4\n", "has no header"},
      {"", "has no header"},
      {"name,m\n\x93q\x94,1\n", "c.csv is not UTF-8, Latin-1, or UTF-16"},
      {"m,out_rows\n", "no cases beneath"}};
  for (const auto& fault : faults) {
    EXPECT_THAT(refusal<InputError>([&] { read(fault.first); }), HasSubstr(fault.second));
  }
}

}  // namespace
}  // namespace ksweep::testing
