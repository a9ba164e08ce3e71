<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE resources [<!ENTITY app "Shop">]>
<resources xmlns:xliff="urn:oasis:names:tc:xliff:document:1.2">
    <!-- A comment stays. -->
    <string name="hello">Good morning, <xliff:g id="name">%1$s</xliff:g>! It\'s
        a <b>beautiful day</b> at &app;.</string>
    <string name="html"><![CDATA[Read <a href=\"x\">the manual</a>.]]></string>
    <string name="quoted">"The door is open. "</string>
    <string-array name="days">
        <item>Monday</item>
    </string-array>
    <plurals name="books">
        <item quantity="one">You have %d book.</item>
        <!-- So does this one. -->
        <item quantity="other">You have %d books.</item>
    </plurals>
</resources>
