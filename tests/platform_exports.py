"""Invented classes in the layouts that Canvas and Moodle export."""

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Quiz A (11),Current Score
,,,,,Manual Posting,
    Points Possible,,,,,5.00,(read only)
"Student, A",4101,u01,a1,A,4.00,80
"Student, B",4102,u02,b2,A,,
"""
CANVAS_TRANSLATED = """\ufeff\
LastName;FirstName;ID;SIS User ID;SIS Login ID;Integration ID;Section;Notes;Test 1 (11)\r
;;;;;;;;Manuelles Posten\r
    Points Possible;;;;;;;(schreibgeschützt);5,00\r
Müller;Zoë;4101;0071;a1;;A;"=1+1; two\r
lines";4,50\r
Park;Bo;4102;0072;b2;;A;;EX\r
Student;Test;4199;;3f9a0c;;A;;\r
"""
MOODLE = """\
"First name",Surname,"ID number",Institution,"Email address"
A,Student,r0101,,a@example.org
B,Student,r0102,,b@example.org
"""
MOODLE_GRADES = """\
"First name"\t"Last name"\t"ID number"\t"Quiz: One (Real)"\t"Last downloaded from this course"
A\tStudent\t0101\t7.00\t1799000000
B\tStudent\t0102\t-\t1799000000"""
MOODLE_WORKSHEET = """\ufeff\
Identifier,"Full name",Status,Grade,"Maximum Grade","Grade can be changed","Online text"
"Participant 31","A Student",Submitted,,100.00,Yes,"<p>See, ""please"",

a, b, c, d, e, f, g, h, i, j</p>"
"Participant 32","B Student",Submitted,,100.00,Yes,
"""
EXPORTS = {  # The text, the --id-column and the expected ids.
    "canvas": (CANVAS, None, ["4101", "4102"]),
    "canvas_login": (CANVAS + '"Student, Test",9,,3f9a,A,,\n', "sis login id", ["a1", "b2"]),
    "canvas_muted": (CANVAS.replace("Manual Posting", "Muted"), "SIS User ID", ["u01", "u02"]),
    "canvas_translated": (CANVAS_TRANSLATED, "SIS User ID", ["0071", "0072"]),
    "moodle": (MOODLE, "ID number", ["r0101", "r0102"]),
    "moodle_email": (MOODLE, "Email address", ["a@example.org", "b@example.org"]),
    "moodle_grades": (MOODLE_GRADES, None, ["0101", "0102"]),
    "moodle_worksheet": (MOODLE_WORKSHEET, None, ["Participant 31", "Participant 32"]),
}
