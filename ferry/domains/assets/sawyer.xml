<!-- Rethink Robotics' Sawyer: its published link offsets, joint limits, torque limits and masses, drawn with primitives. -->
<mujoco model="sawyer">
  <include file="table.xml"/>
  <default>
    <default class="shell"><geom type="capsule" rgba="0.78 0.1 0.1 1"/></default>
  </default>

  <worldbody>
    <geom class="cap" size="0.1" fromto="0 0 0 0 0 0.08"/>

    <!-- The real controller cancels the arm's weight, and so does gravcomp. -->
    <body name="link0" pos="0 0 0.08" gravcomp="1">
      <inertial mass="5.3213" pos="0.0244 0.011 0.1436" diaginertia="0.0652 0.0511 0.0186" quat="0.8948 0.009 -0.1703 0.4126"/>
      <joint name="joint0" range="-3.0503 3.0503"/>
      <geom class="shell" size="0.072" fromto="0 0 0.05 0 0 0.22"/>
      <geom class="shell" type="cylinder" size="0.068" fromto="0.081 -0.05 0.237 0.081 0.05 0.237"/>
      <body name="head" pos="0 0 0.2965" gravcomp="1">
        <inertial mass="1.5795" pos="0.0053 0 0.1021" diaginertia="0.0118 0.0083 0.005"/>
        <geom class="cap" size="0.035" fromto="0 0 -0.02 0 0 0.21"/>
        <geom class="cap" type="box" size="0.012 0.115 0.075" pos="0.04 0 0.125"/>
      </body>
      <body name="link1" pos="0.081 0.05 0.237" xyaxes="0 0 -1 -1 0 0" gravcomp="1">
        <inertial mass="4.505" pos="-0.0031 -0.0268 0.0925" diaginertia="0.0224 0.0222 0.0097" quat="0.4249 0.892 0.1324 -0.0794"/>
        <joint name="joint1" range="-3.8095 2.2736"/>
        <geom class="cap" size="0.066" fromto="0 0 0 0 0 0.03"/>
        <geom class="shell" size="0.064" fromto="0 0 0.07 0 0 0.1425"/>
        <geom class="shell" size="0.058" fromto="0 0 0.1425 0 -0.12 0.1425"/>
        <body name="link2" pos="0 -0.14 0.1425" quat="1 1 0 0" gravcomp="1">
          <inertial mass="1.745" pos="-0.0002 -0.015 0.1358" diaginertia="0.0258 0.0255 0.0029" quat="0.7078 -0.0525 0.0516 0.7025"/>
          <joint name="joint2" range="-3.0426 3.0426"/>
          <geom class="shell" size="0.05" fromto="0 0 0 0 0 0.25"/>
          <geom class="cap" size="0.054" fromto="0 0.055 0.26 0 -0.06 0.26"/>
          <body name="link3" pos="0 -0.042 0.26" quat="1 -1 0 0" gravcomp="1">
            <inertial mass="2.5097" pos="-0.0048 -0.0281 -0.0842" diaginertia="0.0102 0.0097 0.0037" quat="0.903 0.3854 -0.0881 0.1682"/>
            <joint name="joint3" range="-3.0439 3.0439"/>
            <geom class="shell" size="0.05" fromto="0 0 -0.04 0 0 -0.1265"/>
            <geom class="shell" size="0.047" fromto="0 0 -0.1265 0 -0.11 -0.1265"/>
            <body name="link4" pos="0 -0.125 -0.1265" quat="1 1 0 0" gravcomp="1">
              <inertial mass="1.1136" pos="-0.0019 0.0069 0.1341" diaginertia="0.0137 0.0135 0.0013" quat="0.8036 0.0313 -0.0298 0.5936"/>
              <joint name="joint4" range="-2.9761 2.9761"/>
              <geom class="shell" size="0.041" fromto="0 0 0 0 0 0.265"/>
              <geom class="cap" size="0.045" fromto="0 -0.045 0.275 0 0.05 0.275"/>
              <body name="link5" pos="0 0.031 0.275" quat="1 -1 0 0" gravcomp="1">
                <inertial mass="1.5625" pos="0.0061 -0.0237 0.0764" diaginertia="0.0047 0.0042 0.0019" quat="0.4041 0.9135 0.0473 0.0016"/>
                <joint name="joint5" range="-2.9761 2.9761"/>
                <geom class="shell" size="0.042" fromto="0 0 0.04 0 0 0.1053"/>
                <geom class="shell" size="0.04" fromto="0 0 0.1053 0 -0.06 0.1053"/>
                <body name="link6" pos="0 -0.11 0.1053" quat="0.0616248 0.06163 -0.704416 0.704416" gravcomp="1">
                  <inertial mass="0.3292" pos="0 0.0086 -0.005" diaginertia="0.00036 0.00031 0.00021" quat="0.479 0.5156 -0.5131 0.4913"/>
                  <joint name="joint6" range="-4.7124 4.7124"/>
                  <geom class="cap" size="0.042" fromto="0 0 -0.03 0 0 0.024"/>
                  <site name="flange" pos="0 0 0.024" group="4"/>
                  <geom type="capsule" size="0.009" fromto="0 0 0.024 0 0 0.144" rgba="0.7 0.7 0.72 1"/>
                  <geom name="fingertip" class="solid" type="sphere" size="0.012" pos="0 0 0.144" rgba="0.16 0.16 0.18 1"/>
                  <site name="hand" pos="0 0 0.144" group="4"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position name="joint0" joint="joint0" class="shoulder"/>
    <position name="joint1" joint="joint1" class="shoulder"/>
    <position name="joint2" joint="joint2" class="elbow"/>
    <position name="joint3" joint="joint3" class="elbow"/>
    <position name="joint4" joint="joint4" class="wrist"/>
    <position name="joint5" joint="joint5" class="wrist"/>
    <position name="joint6" joint="joint6" class="wrist"/>
  </actuator>
</mujoco>
