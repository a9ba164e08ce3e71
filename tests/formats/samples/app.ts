<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE TS>
<TS version="2.1">
<context>
    <name>Window</name>
    <message>
        <location filename="window.cpp" line="3"/>
        <source>&amp;Open the file %1</source>
        <translation type="unfinished"></translation>
    </message>
    <message numerus="yes">
        <source>You have %n book(s).</source>
        <translation type="unfinished">
            <numerusform></numerusform>
        </translation>
    </message>
    <message>
        <source>Good morning.</source>
        <translation>Moin.</translation>
    </message>
    <message>
        <source>Old text</source>
        <translation type="vanished">Alter Text</translation>
    </message>
</context>
</TS>
