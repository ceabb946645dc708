<!-- A Tomcat with one connector on loopback. The tests give the properties. -->
<Server port="-1">
  <Service name="Catalina">
    <Connector address="127.0.0.1" port="${port}"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="webapps" autoDeploy="false">
        <Valve className="org.apache.catalina.valves.AccessLogValve" pattern="${log_pattern}"
               prefix="requests" suffix=".csv" rotatable="false" buffered="false"/>
      </Host>
    </Engine>
  </Service>
</Server>
