<!-- The platform's naming rule. There is no guessing, so a field that breaks the rule is refused. -->
<schema name="platform" version="1.7">
  <uniqueKey>id</uniqueKey>
  <field name="id" type="string" required="true"/>
  <field name="_version_" type="long" indexed="false" stored="false"/>
  <field name="_root_" type="string" stored="false" docValues="false"/>
  <field name="uid" type="string"/>
  <dynamicField name="*_uid" type="string"/>
  <dynamicField name="*_s" type="string"/>
  <dynamicField name="*_ss" type="string" multiValued="true"/>
  <dynamicField name="*_t" type="text"/>
  <dynamicField name="*_txt" type="text" multiValued="true"/>
  <dynamicField name="*_i" type="int"/>
  <dynamicField name="*_l" type="long"/>
  <dynamicField name="*_f" type="float"/>
  <dynamicField name="*_d" type="double"/>
  <dynamicField name="*_b" type="boolean"/>
  <dynamicField name="*_dt" type="date"/>

  <fieldType name="string" class="solr.StrField"/>
  <fieldType name="boolean" class="solr.BoolField"/>
  <fieldType name="int" class="solr.IntPointField"/>
  <fieldType name="long" class="solr.LongPointField"/>
  <fieldType name="float" class="solr.FloatPointField"/>
  <fieldType name="double" class="solr.DoublePointField"/>
  <fieldType name="date" class="solr.DatePointField"/>
  <fieldType name="text" class="solr.TextField">
    <analyzer>
      <tokenizer name="standard"/>
      <filter name="lowercase"/>
    </analyzer>
  </fieldType>
</schema>
